"""Analytic pdfs: their arguments, densities and integrals."""
