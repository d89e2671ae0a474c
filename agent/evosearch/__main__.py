"""Runs the `evo` command, as `python -m evosearch`."""

from evosearch.cli import app

app(prog_name="evo")
