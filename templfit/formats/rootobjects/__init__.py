"""Any object of a ROOT file, decoded by the class descriptions that the file holds. Nothing in a file is run."""
