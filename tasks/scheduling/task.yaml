# A dispatch rule in C, built and run by a command.
kind: program
goal: >
  Schedule jobs on one machine. Whenever it is free, every waiting job gets a priority, and the
  highest runs next. `duration` is how long the job takes (1 to 100), `weight` is what each unit of
  its lateness costs (1 to 10), and `slack` is how long it can still wait without being late,
  which is negative if it is late already. The score is the total cost of lateness.
program: start.c
opening: |
  double priority(double duration, double weight, double slack) {
      return
command: cc -O1 -Werror=implicit-function-declaration -o "$TMPDIR/run" "$PROGRAM" machine.c -lm && "$TMPDIR/run" > "$RESULT"
evaluator: evaluator.py
private: [orders.py]
direction: minimize
model:
  name: HuggingFaceTB/SmolLM2-1.7B-Instruct
budget: {queries: 120}
