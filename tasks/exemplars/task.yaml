# A blank exemplar task: replace its goal and data.
kind: exemplars
# The prompt's first line.
goal: Classify the customer's message by the team that should answer it.
data:
  path: examples.csv     # CSV, TSV, xlsx, JSON Lines or Parquet, or a hub id.
                         # These rows are made up, and model-labelled.
  input: text            # a column, or a list of them
  label: label
shots: 3                 # exemplars in the prompt
candidates: 12           # rows that they are chosen from; with a few hundred rows, try 8 and 64
# metric: macro_f1       # or exact_match, for free-form answers
# format: chat           # for a server that only offers chat

model:
  name: HuggingFaceTB/SmolLM2-135M-Instruct    # the model being prompted; runs on this machine
  # base_url: http://127.0.0.1:8000/v1         # or any OpenAI-compatible server
  # api_key_env: MY_KEY                        # the variable that holds its key

budget: {queries: 80}    # sets to try; also tokens, dollars and seconds
