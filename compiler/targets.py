"""The systems and processors that the engine is compiled for."""

import platform
import sys
import sysconfig
from dataclasses import dataclass
from pathlib import Path

from compiler.errors import BuildError

_MACHINES = {"amd64": "x86_64", "arm64": "aarch64"}  # where Zig has another name
_OLDEST_MACOS = "11.0"  # the first for ARM
_NEWEST_GLIBC = (2, 31)  # It has the quick exp and log, and Zig knows it.


@dataclass(frozen=True)
class Target:
    """With a named target, Zig brings the system's headers and libraries itself."""

    machine: str
    system: str
    suffix: str  # of an extension module
    options: tuple[str, ...]  # to find Python's headers and to link with it

    @property
    def builds(self) -> dict[str, str]:
        """Those that ``templfit/engine/compiled.py`` chooses from, best first, with Zig's name for the processor."""
        if self.machine == "x86_64":
            return {"avx2": "x86_64_v3", "plain": "baseline"}
        return {"plain": "baseline"}

    def file_name(self, build: str) -> str:
        return f"_{build}{self.suffix}"


def linux(machine: str, glibc: tuple[int, ...] | None, headers: Path, suffix: str) -> Target:
    system = "linux-musl"
    if glibc:
        major, minor = min(glibc[:2], _NEWEST_GLIBC)
        system = f"linux-gnu.{major}.{minor}"
    # Debian keeps a part of Python's configuration in the folder above.
    return Target(machine, system, suffix, (f"-I{headers}", "-idirafter", str(headers.parent), "-fPIC"))


def macos(machine: str, headers: Path, suffix: str) -> Target:
    return Target(machine, f"macos.{_OLDEST_MACOS}", suffix, (f"-I{headers}", "-undefined", "dynamic_lookup"))


def windows(machine: str, library: Path, headers: Path, suffix: str) -> Target:
    # Python's headers recognise 64 bits only in Microsoft's compiler.
    return Target(machine, "windows-gnu", suffix, (f"-I{headers}", "-DMS_WIN64", str(library)))


def this_python() -> Target:
    headers = Path(sysconfig.get_path("include"))
    suffix = sysconfig.get_config_var("EXT_SUFFIX")
    _refuse_unfit_python(headers)
    if sys.platform == "win32":
        # An emulated Python is told the machine's true processor.
        machine = _zig_machine(sysconfig.get_platform().removeprefix("win-"))
        library = Path(sys.base_prefix, "libs", f"python{sysconfig.get_config_var('py_version_nodot')}.lib")
        return windows(machine, library, headers, suffix)
    machine = _zig_machine(platform.machine())
    if sys.platform == "darwin":
        return macos(machine, headers, suffix)
    if sys.platform == "linux":
        return linux(machine, _glibc_version(), headers, suffix)
    raise BuildError(f"it runs on Linux, macOS and Windows, and this is {sys.platform}")


def _zig_machine(name: str) -> str:
    return _MACHINES.get(name, name)


def _glibc_version() -> tuple[int, ...] | None:
    name, version = platform.libc_ver()
    return tuple(map(int, version.split("."))) if name == "glibc" else None


def _refuse_unfit_python(headers: Path) -> None:
    if sys.implementation.name != "cpython" or sys.maxsize < 2**32:
        raise BuildError("it needs a 64-bit CPython")
    if sysconfig.get_config_var("Py_GIL_DISABLED"):
        raise BuildError("this Python is free-threaded. Use an ordinary one; templfit runs its fits on threads there.")
    if not (headers / "Python.h").exists():
        raise BuildError(
            f"this Python has no header files in {headers}. Install them (python3-dev on Debian and Ubuntu, "
            "python3-devel on Fedora and AlmaLinux), or use a Python from uv, conda or pyenv. No C compiler is needed."
        )
