# The search paper's three-operator problem. Needs no model.
# 10G + R + M queries reach the peak of 3. With too few of any one operator, none comes within 1/4.
kind: plugin
plugin: three_operators.py
parameters: {G: 10, R: 4, M: 10}
policy: paper    # without this, the screen and evolution
budget: {queries: 114}
