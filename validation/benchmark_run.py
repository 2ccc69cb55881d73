"""What one run of the benchmark was asked for, and the models that it generates."""

import json
import runpy
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

Cell = str | int | float | None
Table = Iterator[Sequence[Cell]]  # The header, then the rows.

_REHEARSAL_SIZE = 3


@dataclass(frozen=True)
class Run:
    corpus: Path
    scratch: Path
    seed: int
    only: Sequence[str]
    limit_seconds: float
    baseline: Path | None
    card: Path | None
    text2workspace: Path | None
    rooworkspaces: Sequence[Path]
    root: Path | None
    combine: Path | None

    def wants(self, row_name: str) -> bool:
        return not self.only or any(text.lower() in row_name.lower() for text in self.only)

    def along_axis(self, axis: str, size: int) -> str:
        """The file of a model from the corpus's axes.py."""
        path = self.scratch / f"{axis}-{size}.json"
        if not path.exists():
            generate = runpy.run_path(str(self.corpus / "axes.py"))["generate"]
            path.write_text(json.dumps(generate(axis, size, self.seed)))
        return str(path)

    def rehearsal(self, axis: str) -> str:
        """A model of the same kind that takes no time."""
        return self.along_axis(axis, _REHEARSAL_SIZE)

    def large_shape(self, name: str) -> str:
        """The file of a model from the corpus's synthetic.py."""
        path = self.scratch / f"{name}.json"
        if not path.exists():
            synthetic = runpy.run_path(str(self.corpus / "synthetic.py"))
            path.write_text(json.dumps(synthetic["workspace"](synthetic["SHAPES"][name], self.seed)))
        return str(path)
