kind: program
goal: >
  Pack items into as few bins as possible. Items of size 20 to 100 arrive one at a time, and
  bins hold 150. `item` is the size of the item, and `bins` is a NumPy array of the free space
  in each bin that it fits, the last of which is a new, empty bin. Return an array with a
  priority for each bin: the item goes into the highest. The score is the number of bins used.
program: start.py
opening: |
  def priority(item, bins):
      return
evaluator: evaluator.py
private: [arrivals.py]
direction: minimize
model:
  name: HuggingFaceTB/SmolLM2-1.7B-Instruct
budget: {queries: 160}
