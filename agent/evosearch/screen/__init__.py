"""The cheap-baseline screen of arXiv 2606.29119."""
