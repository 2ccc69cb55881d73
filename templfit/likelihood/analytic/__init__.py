"""Pdfs as functions of the parameters of a model, for bins and events alike."""
