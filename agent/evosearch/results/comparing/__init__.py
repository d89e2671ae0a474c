"""`evo compare`: policies side by side at equal budget, over seeds."""
