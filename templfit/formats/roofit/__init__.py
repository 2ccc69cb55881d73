"""RooFit's factory language."""
