"""The compiled loops, in the build with the widest vector instructions that this processor has."""

import sys
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

# Each build, and what it needs by NumPy's names. NumPy's variable NPY_DISABLE_CPU_FEATURES therefore acts here too.
# AVX-512 was measured to gain nothing.
_BUILDS = {"avx2": ("AVX2", "FMA3"), "plain": ()}


def _best_build() -> ModuleType:
    features = import_module("numpy._core._multiarray_umath").__cpu_features__
    for build, needs in _BUILDS.items():
        name = f"templfit.engine._{build}"
        if all(features.get(feature) for feature in needs) and find_spec(name):
            return import_module(name)
    raise ImportError("templfit's engine is not compiled; run `pip install .` in its folder")


sys.modules[__name__] = _best_build()
