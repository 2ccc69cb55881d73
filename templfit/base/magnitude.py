"""The limit of all numbers in an input."""

MAX_MAGNITUDE = 1e30  # Products and squares of such numbers still fit in a float.
