"""Fits, tests and limits, and their results. Knows only the likelihood protocol."""
