"""From the engine's source to one extension module for each kind of processor."""

import hashlib
import shutil
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from compiler import cache, tools
from compiler.targets import Target
from compiler.translate import translate

ROOT = Path(__file__).resolve().parents[1]
ENGINE = ROOT / "templfit" / "engine"
LOOPS = ENGINE / "loops"


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def source_digest(loops: Path, checks_bounds: bool) -> str:
    """What ``SOURCE_DIGEST`` is in a build that is up to date. Comments and layout do not count."""
    return _digest(translate(loops, checks_bounds))


@dataclass(frozen=True)
class Compiler:
    target: Target
    work: Path  # the folder for all that is kept between builds
    checks_bounds: bool = False

    def libraries(self, loops: Path, builds: list[str]) -> list[Path]:
        """What was compiled before is used again."""
        source = translate(loops, self.checks_bounds)
        source += f"SOURCE_DIGEST = {_digest(source)!r}\nCHECKS_BOUNDS = {self.checks_bounds}\n"
        folder = cache.folder_for(self.work / "engine", _digest(source + tools.description(self.target)))
        missing = [build for build in builds if not (folder / self.target.file_name(build)).exists()]
        if missing:
            self._compile(source, missing, folder)
        return [folder / self.target.file_name(build) for build in builds]

    def _compile(self, source: str, builds: list[str], folder: Path) -> None:
        """Only finished files get their names, since another process may be doing the same."""
        with tempfile.TemporaryDirectory(dir=folder) as scratch, ThreadPoolExecutor() as pool:
            draft = Path(scratch, "templfit_loops.py")
            draft.write_text(source, encoding="utf-8")
            code = draft.with_suffix(".c")
            tools.to_c(draft.replace(folder / draft.name), code, self.checks_bounds)
            jobs = [pool.submit(tools.to_library, code, self.target, build, self.work / "zig") for build in builds]
            for job in jobs:
                library = job.result()
                library.replace(folder / library.name)


def put_in_place(libraries: list[Path], target: Target) -> None:
    """They replace all builds for this Python in the source tree."""
    for build in target.builds:
        (ENGINE / target.file_name(build)).unlink(missing_ok=True)  # A process that has it loaded keeps the old file.
    for library in libraries:
        shutil.copy(library, ENGINE)
