"""Searches for a better program: asks a model for code, and has that code scored."""
