"""Carries out a run from start to end, and keeps the journal from which it can resume."""
