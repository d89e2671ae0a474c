"""Runs candidate programs in a sandbox, on this machine or on Ray."""
