"""The stored nodes of RooFit's graph as formulas and pdfs, by their classes."""
