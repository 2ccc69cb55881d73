"""Compiles the engine into the source tree. Installing does so; after an edit, run: python hatch_build.py"""

import argparse
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

sys.path.insert(0, str(Path(__file__).parent))

from compiler.build import ENGINE, LOOPS, ROOT, Compiler, put_in_place
from compiler.errors import BuildError
from compiler.targets import this_python

_WORK = ROOT / "build"


@contextmanager
def _without_traceback() -> Iterator[None]:
    try:
        yield
    except BuildError as error:
        sys.exit(f"templfit cannot be built: {error}")


class EngineHook(BuildHookInterface):
    @_without_traceback()
    def initialize(self, version, build_data):
        self._scratch = tempfile.TemporaryDirectory()
        is_editable = version == "editable"
        # The tests import templfit from the source tree, so that gets the engine too, unless it is read-only.
        builds_in_place = is_editable or os.access(ENGINE, os.W_OK)
        target = this_python()
        compiler = Compiler(target, _WORK if builds_in_place else Path(self._scratch.name))
        libraries = compiler.libraries(LOOPS, list(target.builds))
        if builds_in_place:
            put_in_place(libraries, target)
        if not is_editable:
            build_data["force_include"] |= {str(path): f"templfit/engine/{path.name}" for path in libraries}
        build_data["pure_python"] = False
        build_data["infer_tag"] = True

    def finalize(self, version, build_data, artifact_path):
        self._scratch.cleanup()


@_without_traceback()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="only the build with the widest instructions")
    parser.add_argument("--check-bounds", action="store_true", help="slow code that stops at an index out of range")
    arguments = parser.parse_args()
    target = this_python()
    builds = list(target.builds)
    if arguments.quick:
        builds = builds[:1]
    put_in_place(Compiler(target, _WORK, arguments.check_bounds).libraries(LOOPS, builds), target)


if __name__ == "__main__":
    main()
