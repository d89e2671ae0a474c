"""Tunes a program's numbers without a model."""
