# The terms of a formula behind noisy measurements.
kind: program
goal: >
  Discover the formula behind measurements of three variables x, y and z (NumPy arrays).
  The formula is a weighted sum of a few unknown simple terms, such as products, powers and
  NumPy functions of the variables. Return a list of at most 8 short terms; their weights are fitted
  for you. The score is the share of the variance left unexplained.
program: start.py
opening: |
  def terms(x, y, z):
      return [
evaluator: evaluator.py
private: [measurements.py]
direction: minimize
model:
  name: HuggingFaceTB/SmolLM2-1.7B-Instruct
budget: {queries: 120}
