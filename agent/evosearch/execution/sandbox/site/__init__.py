"""The folder that goes first on the PYTHONPATH of a confined process."""
