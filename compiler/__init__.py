"""Compiles ``templfit/engine/loops``. It is needed to build templfit, and is not installed with it."""
