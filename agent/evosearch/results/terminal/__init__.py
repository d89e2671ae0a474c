"""What a person sees: progress while a run goes, and a summary after."""
