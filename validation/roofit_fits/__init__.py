"""Everyday fits in templfit and in RooFit, from the same declarations and on the same events."""
