"""The term of the events."""
