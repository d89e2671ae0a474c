"""A run on disk: its journal, and what is read from it."""
