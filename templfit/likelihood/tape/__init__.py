"""From the formulas of a model to the tape that the engine runs. A model without formulas imports none of it."""
