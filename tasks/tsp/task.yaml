# A next-city rule for the travelling salesman.
kind: program
goal: >
  Build a short round trip through cities, one step at a time. At each step, every unvisited
  city gets a cost, and the trip goes to the cheapest. For that city, `distance` is how far it
  is from here, `to_start` how far it is from the trip's start, and `to_rest` its mean distance
  to the other unvisited cities. `left` is the share of cities still unvisited. All are floats.
  The score is the length of the trip.
program: start.py
opening: |
  def cost(distance, to_start, to_rest, left):
      return
evaluator: evaluator.py
draw: draw.py
private: [maps.py]
direction: minimize
model:
  name: HuggingFaceTB/SmolLM2-1.7B-Instruct
budget: {queries: 160}
