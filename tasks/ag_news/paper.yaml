# The exemplar screen of arXiv 2606.29119, section 7, which found R_screen = 0.762 / 0.785 = 0.97.
# The paper gives no sizes for its splits or its screen, so those are evo's defaults.
# The data's credit and terms are in task.yaml.
kind: exemplars
goal: Classify the news article by topic.
data: {path: fancyzhx/ag_news, input: text, label: label}
shots: 8
candidates: 64
model:
  name: Qwen/Qwen2.5-1.5B-Instruct
screen: {threshold: 0.9, queries: 56, frontier: measured}  # random search then runs 560 sets
budget: {queries: 1176}  # those, and 560 for a search if the screen passes
