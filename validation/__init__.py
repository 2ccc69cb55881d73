"""Comparisons with reference values and with peers. Run from the repository root with ``python -m``."""
