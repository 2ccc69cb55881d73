"""A channel as Combine has it: processes, each a shape times a yield, that meet the data at its rows."""
