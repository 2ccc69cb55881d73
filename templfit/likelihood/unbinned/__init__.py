"""The terms of events, and the integrals of pdfs over bins."""
