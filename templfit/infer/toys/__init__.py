"""Inference with pseudo-experiments."""
