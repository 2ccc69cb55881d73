"""The public workspace, and the ways to get one."""
