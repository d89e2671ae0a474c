"""Searches for the best examples to show in a few-shot prompt, and for their order."""
