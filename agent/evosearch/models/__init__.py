"""Calls language models, in this process or on a server, through one interface and one meter."""
