# A sparse mask for adapting a small network. Needs no model.
# The screen tries gradient-norm, Fisher, magnitude and random masks before any evolves.
kind: plugin
plugin: mask.py
parameters: {kappa: 0.05}
direction: minimize
budget: {queries: 300}
