"""Reads and edits a program's text, and turns a model's reply into a program."""
