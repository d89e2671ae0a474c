"""Implements the search model of arXiv 2606.12279: operators, a live pool and a query budget."""
