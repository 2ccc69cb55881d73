"""The compiled loops, in the build with the widest vector instructions that this processor has."""

import sys
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType


def _has_avx2() -> bool:
    """NumPy is asked, so that its variable NPY_DISABLE_CPU_FEATURES acts here too."""
    features: dict[str, bool] = import_module("numpy._core._multiarray_umath").__cpu_features__
    # From NumPy 2.4, that variable switches off only the whole group.
    return features.get("X86_V3", features.get("AVX2", False) and features.get("FMA3", False))


def _best_build() -> ModuleType:
    builds = ["avx2", "plain"] if _has_avx2() else ["plain"]  # AVX-512 was measured to gain nothing.
    for build in builds:
        name = f"templfit.engine._{build}"
        if find_spec(name):
            return import_module(name)
    raise ImportError("templfit's engine is not compiled for this Python; run `pip install .` in its folder")


sys.modules[__name__] = _best_build()
