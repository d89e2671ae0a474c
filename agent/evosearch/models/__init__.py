"""Language models: one interface, two back ends, and the meter in front of them."""
