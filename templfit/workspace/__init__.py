"""The declared model: its checks, and the operations that make one workspace from another."""
