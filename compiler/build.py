"""From the engine's source to one extension module for each kind of processor.

The C compiler is Zig's, which pip installs, so that the machine needs none of its own.
"""

import hashlib
import platform
import shutil
import subprocess
import sys
import sysconfig
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from compiler.translate import translate

ENGINE = Path(__file__).parents[1] / "templfit" / "engine"
_CACHE = Path(__file__).parents[1] / "build"
_SUFFIX = sysconfig.get_config_var("EXT_SUFFIX")
_MACHINE = {"amd64": "x86_64", "arm64": "aarch64"}.get(platform.machine().lower(), platform.machine().lower())
# The builds that ``templfit/engine/compiled.py`` chooses from, with Zig's names for their processors.
_X86_BUILDS = {"avx2": "x86_64_v3", "plain": "baseline"}
BUILDS = _X86_BUILDS if _MACHINE == "x86_64" else {"plain": "baseline"}
_NEWEST_GLIBC = (2, 31)  # It has the quick exp and log, and Zig knows it.

_DIRECTIVES = "language_level=3,infer_types=True,cdivision=True,cpow=True,wraparound=False,auto_pickle=False"
_DIRECTIVES += ",show_performance_hints=False"
_OPTIONS = [
    *("-shared", "-O2", "-s", "-w", "-fvisibility=hidden", "-fno-math-errno", "-fno-trapping-math"),
    "-ffp-contract=fast",
    # Most loops are short, and would spend their time in the remainder of an unrolled one.
    *("-mllvm", "-force-vector-interleave=1"),
]


def build(names: list[str], checks_bounds: bool = False) -> list[Path]:
    """Put these builds into the package, and remove the others. What was compiled before is used again."""
    source = translate(ENGINE / "loops", checks_bounds)
    digest = hashlib.sha256((source + Path(__file__).read_text()).encode()).hexdigest()
    folder = _CACHE / digest[:16]
    missing = [name for name in names if not (folder / f"_{name}{_SUFFIX}").exists()]
    if missing:
        _compile_all(source, missing, folder, checks_bounds)
    for name in BUILDS:
        (ENGINE / f"_{name}{_SUFFIX}").unlink(missing_ok=True)  # A process that has it loaded keeps the old file.
    return [Path(shutil.copy(folder / f"_{name}{_SUFFIX}", ENGINE)) for name in names]


def _compile_all(source: str, names: list[str], folder: Path, checks_bounds: bool) -> None:
    if not Path(sysconfig.get_path("include"), "Python.h").exists():
        raise FileNotFoundError("this Python has no header files; on Debian and Ubuntu they are in python3-dev")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "engine.py").write_text(source)  # Cython's messages refer to it.
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        code = Path(scratch, "engine.c")
        directives = f"{_DIRECTIVES},boundscheck={checks_bounds}"
        _run("cython", "-X", directives, "--module-name", "templfit.engine.compiled", folder / "engine.py", "-o", code)
        with ThreadPoolExecutor() as pool:
            for library in pool.map(_compile, [code] * len(names), names):
                library.replace(folder / library.name)


def _compile(code: Path, name: str) -> Path:
    library = code.with_name(f"_{name}{_SUFFIX}")
    options = [*_OPTIONS, *_for_this_system(), f"-mcpu={BUILDS[name]}", f"-DPyInit_compiled=PyInit__{name}"]
    _run("ziglang", "cc", code, *options, "-o", library)
    return library


def _for_this_system() -> list[str]:
    """With a named target, Zig brings the system's headers and libraries itself."""
    headers = Path(sysconfig.get_path("include"))
    options = [f"-I{headers}", f"-I{sysconfig.get_path('platinclude')}"]
    if sys.platform == "darwin":
        return [*options, "-target", f"{_MACHINE}-macos.11.0", "-undefined", "dynamic_lookup"]
    if sys.platform == "win32":
        library = Path(sys.base_prefix, "libs", f"python{sysconfig.get_config_var('py_version_nodot')}.lib")
        return [*options, "-target", f"{_MACHINE}-windows-gnu", "-DMS_WIN64", str(library)]
    libc, version = platform.libc_ver()
    flavour = "musl"
    if libc == "glibc":
        major, minor = min(tuple(map(int, version.split(".")[:2])), _NEWEST_GLIBC)
        flavour = f"gnu.{major}.{minor}"
    # Debian keeps a part of Python's configuration in the folder above.
    return [*options, "-idirafter", str(headers.parent), "-target", f"{_MACHINE}-linux-{flavour}", "-fPIC"]


def _run(module: str, *arguments: object) -> None:
    subprocess.run([sys.executable, "-m", module, *map(str, arguments)], check=True)
