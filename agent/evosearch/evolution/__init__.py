"""The generation-mutation-recombination model of arXiv 2606.12279, and nothing else."""
