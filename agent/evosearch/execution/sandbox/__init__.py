"""Runs untrusted code in confined processes. This package uses no other part of evo."""
