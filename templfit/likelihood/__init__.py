"""The likelihood of a declared model: a sum of terms (``term.py``) behind the protocol in ``protocol.py``."""
