"""Compiles a workspace into arrays, and evaluates yields and their derivatives."""
