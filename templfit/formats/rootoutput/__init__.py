"""Writing ROOT files of results."""
