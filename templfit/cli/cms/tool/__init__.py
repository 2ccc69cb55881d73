"""combineTool.py."""
