"""File formats, to and from the workspace."""
