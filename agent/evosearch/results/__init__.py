"""What a run leaves behind: its result, its report, and what the terminal shows."""
