# 26 circles in the unit square.
kind: program
goal: >
  Pack 26 circles into the unit square, so that the sum of their radii is as large as possible.
  Return a list of (x, y, radius). Circles may touch, but may not overlap or cross the square's
  edge by any amount, so leave room for rounding. NumPy and SciPy are available.
program: start.py
evaluator: evaluator.py
draw: draw.py
sandbox: {timeout: 30}
model:
  name: HuggingFaceTB/SmolLM2-1.7B-Instruct
budget: {queries: 100}
