"""Runs a model inside evo's own process."""
