"""The classes of CMS Combine, and the structure of the workspaces that its text2workspace.py writes."""
