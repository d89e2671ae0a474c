"""Builds report.html, a single file that explains a run and needs no network."""
