"""Minimises anything that has the likelihood protocol."""
