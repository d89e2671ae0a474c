# A priority that builds a large cap set.
kind: program
goal: >
  Find a large cap set: vectors of 8 entries, each 0, 1 or 2, no three of which sum to zero
  modulo 3. Every vector, a tuple, gets a priority. From the highest priority down, each is added
  to the set unless that breaks the rule. The score is the size of the set.
program: start.py
evaluator: evaluator.py
model:
  name: HuggingFaceTB/SmolLM2-1.7B-Instruct
budget: {queries: 160}
