"""Implements `evo compare`, which runs several policies on equal budgets over several seeds."""
