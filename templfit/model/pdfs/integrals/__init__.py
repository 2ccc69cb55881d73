"""Integrals over several observables: term by term, factor by factor, on grids, or over simulated events."""
