"""Runs Cython, and the C compiler. That is Zig's, which pip installs, so that the machine needs none of its own."""

import os
import subprocess
import sys
from importlib import metadata
from pathlib import Path

from compiler.errors import BuildError
from compiler.targets import Target

_DIRECTIVES = {
    "language_level": 3,
    "infer_types": True,
    "cdivision": True,
    "cpow": True,
    "wraparound": False,
    "auto_pickle": False,
    "show_performance_hints": False,
}
_OPTIONS = [
    *("-shared", "-O2", "-s", "-w", "-fvisibility=hidden", "-fno-math-errno", "-fno-trapping-math"),
    "-ffp-contract=fast",
    # Most loops are short, and would spend their time in the remainder of an unrolled one.
    *("-mllvm", "-force-vector-interleave=1"),
]


def description(target: Target) -> str:
    """All that a build depends on, besides its source."""
    try:
        versions = [metadata.version(tool) for tool in ("cython", "ziglang")]
    except metadata.PackageNotFoundError as error:
        raise BuildError(f'{error.name} is not installed; run: pip install ".[dev]"') from None
    return repr((versions, _DIRECTIVES, _OPTIONS, target, target.builds))


def to_c(source: Path, code: Path, checks_bounds: bool) -> None:
    directives = _DIRECTIVES | {"boundscheck": checks_bounds}
    options = ["-X", ",".join(f"{name}={value}" for name, value in directives.items())]
    options += ["--module-name", "templfit.engine.compiled"]
    # Tracebacks will show the source's name as it is given here, so it is given without its folder.
    command = [sys.executable, "-m", "cython", *options, source.name, "-o", str(code)]
    if subprocess.run(command, cwd=source.parent).returncode:
        raise BuildError(f"Cython refused {source}, for the reasons above")


def to_library(code: Path, target: Target, build: str, zig_cache: Path) -> Path:
    """It is made beside the code."""
    library = code.with_name(target.file_name(build))
    options = [*_OPTIONS, *target.options, "-target", f"{target.machine}-{target.system}"]
    options += [f"-mcpu={target.builds[build]}", f"-DPyInit_compiled=PyInit__{build}"]
    # Zig would keep every object file in the home folder, which may also be read-only.
    caches = {"ZIG_GLOBAL_CACHE_DIR": str(zig_cache), "ZIG_LOCAL_CACHE_DIR": str(code.with_name("objects"))}
    command = [sys.executable, "-m", "ziglang", "cc", code.name, *options, "-o", library.name]
    if subprocess.run(command, cwd=code.parent, env=os.environ | caches).returncode:
        raise BuildError("the C compiler failed, for the reasons above")
    return library
