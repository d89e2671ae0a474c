# The search paper's parity problem. Needs no model.
# A pool of n finds the hidden string in 2n + n^2 queries, but for a chance of 2^-n.
# One far smaller fails: try --set pool.size=8.
kind: plugin
plugin: parity.py
parameters: {n: 16, islands: 1}
policy: paper    # without this, the screen and evolution
pool: {size: 16}
budget: {queries: 288, target: 1}
