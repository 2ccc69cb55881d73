"""Plumbing that every layer shares: errors, files, JSON, tables and array types."""
