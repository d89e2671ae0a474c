# A blank program task: replace its goal, start and evaluator.
kind: program
# All that the model is told. Name the arguments, and say what the score is.
goal: >
  Estimate the minutes that a delivery takes from `distance`, in km, and `stops`, the number of
  stops on the way. The score is the mean error in minutes.
program: start.py        # only the code between its EVOLVE-BLOCK markers changes
evaluator: evaluator.py
private: [answers.py]    # files that candidates cannot read
direction: minimize      # or maximize
# How every reply begins. Ending at `return` keeps a small model to one formula.
# Delete it to let the model write whole functions.
opening: |
  def minutes(distance, stops):
      return

model:
  name: HuggingFaceTB/SmolLM2-1.7B-Instruct    # runs on this machine
  # base_url: http://127.0.0.1:8000/v1         # or any OpenAI-compatible server
  # api_key_env: MY_KEY                        # the variable that holds its key
  # price: {prompt: 0.5, completion: 2}        # dollars for a million tokens

budget: {queries: 60}    # also tokens, dollars and seconds
# tune: {evaluations: 2000}               # tune the program's numbers, without the model
# sandbox: {timeout: 10, memory: 2GB}     # for one evaluation
