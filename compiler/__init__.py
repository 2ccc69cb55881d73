"""Compiles ``templfit/engine/loops``. It is needed to build templfit, and is not installed with it.

``joining`` makes one module of the loops, after ``rules`` has checked each. ``translate`` writes that in Cython's
terms, behind one of the ``preludes``. ``tools`` runs Cython, and Zig's C compiler for one of the ``targets``.
``build`` does all this, unless the ``cache`` has the result.
"""
