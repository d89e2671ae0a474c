"""Ordered sets of few-shot exemplars as candidates."""
