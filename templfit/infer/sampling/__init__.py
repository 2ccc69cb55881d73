"""Drawing from a posterior, and describing what was drawn."""
