# The search paper's Gaussian problem. Needs no model.
# The best of n grows like sqrt(2 ln n) / alpha; with mu: 1, linearly; above that, exponentially.
kind: plugin
plugin: gaussian.py
parameters: {mu: 0.5, sigma_m: 1, lambda_1: 0.25, lambda_2: 0.25, sigma_r: 0.5}
budget: {queries: 1000}
# policy: paper    # in place of the screen and evolution
