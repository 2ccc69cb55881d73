"""HS3, in the dialect of ROOT 6.38."""
