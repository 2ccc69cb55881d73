"""Joins datacards into the text of one, as combineCards.py does. No shape file is opened."""
