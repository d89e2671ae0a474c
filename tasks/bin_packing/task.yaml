# A rule for online bin packing.
kind: program
goal: >
  Pack items into as few bins as possible. Items of size 20 to 100 arrive one at a time, and
  bins hold 150. Each bin that the item fits, a new empty one included, gets a priority, and
  the item goes into the highest. `item` is the size of the item and `free` is the free space
  in that bin. Both are numbers. The score is the number of bins used.
program: start.py
opening: |
  def priority(item, free):
      return
evaluator: evaluator.py
private: [arrivals.py]
direction: minimize
model:
  name: HuggingFaceTB/SmolLM2-1.7B-Instruct
budget: {queries: 160}
