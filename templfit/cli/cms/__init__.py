"""The command lines of Combine, translated to the public functions."""
