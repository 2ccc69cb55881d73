"""Compiles the engine into the source tree. Installing does so; after an edit, run: python hatch_build.py"""

import argparse
import sys
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

sys.path.insert(0, str(Path(__file__).parent))

from compiler.build import BUILDS, build


class EngineHook(BuildHookInterface):
    def initialize(self, version, build_data):
        build_data["pure_python"] = False
        build_data["infer_tag"] = True
        build_data["artifacts"] += [path.relative_to(self.root).as_posix() for path in build(list(BUILDS))]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="only the build with the widest instructions")
    parser.add_argument("--check-bounds", action="store_true", help="slow code that reports an index out of range")
    arguments = parser.parse_args()
    names = list(BUILDS)
    build(names[:1] if arguments.quick else names, arguments.check_bounds)


if __name__ == "__main__":
    main()
