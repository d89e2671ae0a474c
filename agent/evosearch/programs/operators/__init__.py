"""The operators that ask a model for a new program."""
