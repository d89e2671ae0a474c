"""Decides whether a search is worth its cost, by the rule of arXiv 2606.29119."""
