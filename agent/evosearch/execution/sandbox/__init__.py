"""Processes for code that no one has read. This package uses no other part of evo."""
