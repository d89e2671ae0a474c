# Choose 8 exemplars for a news classifier.
# AG News: Antonio Gulli's corpus, with the topics of Zhang, Zhao and LeCun (2015).
# Its terms allow research and non-commercial use.
kind: exemplars
goal: Classify the news article by topic.
data: {path: fancyzhx/ag_news, input: text, label: label}
shots: 8
candidates: 64
model:
  name: HuggingFaceTB/SmolLM2-135M-Instruct
budget: {queries: 140}
