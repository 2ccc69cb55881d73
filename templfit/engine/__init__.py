"""The inner loops of a fit: plain Python in ``loops``, compiled when templfit is installed.

``native`` states what such a loop may use, and ``compiled`` is what the rest of templfit imports.
"""
