"""One run of `combine`: its model, its data, and the files that it fills."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import ClassVar, Protocol

import numpy as np

import templfit
from templfit.base.errors import FitError, listing
from templfit.cli.cms import datasets
from templfit.cli.cms.arguments import Options
from templfit.cli.cms.files import write_files
from templfit.cli.cms.names import constrained, expand, starting_values
from templfit.cli.cms.options import ASIMOV, Common
from templfit.cli.cms.state import configured
from templfit.cli.cms.table import DOUBLE, FLOAT, INTEGER, Rows
from templfit.cli.outputs import write_out
from templfit.edit.configure import Changes, with_changes
from templfit.formats.packed_workspace import MASS, PackedWorkspace, Snapshot
from templfit.formats.rootoutput.values import Contents, Folder, Value
from templfit.likelihood.data import Data
from templfit.workspace.workspace import Workspace

OBSERVED = -1.0  # the quantile of a row that is no expectation
_GENERATED = -2.0  # and of one that stands for the drawing of a toy
_BEFORE_FITS = "clean"  # the snapshot that every saved workspace has
# The other common branches are constants, and give way to a parameter of their name.
_NEEDED_BRANCHES = ("limit", "limitErr", "mh", "iToy", "iSeed", "quantileExpected")


class Located(Protocol):
    """A point in the space of parameters, such as a fit."""

    @property
    def values(self) -> Mapping[str, float]: ...

    @property
    def errors(self) -> Mapping[str, float]: ...


@dataclass(frozen=True)
class Point:
    values: Mapping[str, float]
    errors: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Method(Options):
    floats_poi: ClassVar[bool] = True  # even if --freezeParameters names it

    def prepared(self, workspace: Workspace) -> Workspace:
        """With what the method's own flags change."""
        return workspace

    def run(self, job: "Job") -> None:
        job.for_each(lambda data: self.run_on(job, data))

    def run_on(self, job: "Job", data: Data) -> None:
        raise NotImplementedError


class Job:
    def __init__(self, original: PackedWorkspace, options: Common, method: Method) -> None:
        self.original = original
        self._unfitted = method.prepared(configured(original, options, method.floats_poi))
        self.workspace = datasets.with_frequentist_fit(self._unfitted, options)
        self.model = self.workspace.model()
        self.poi = self.model.pois[0]
        self.sets = datasets.data_sets(self.model, original, options)
        self.snapshots = dict(original.snapshots)
        known = {*self.quantities, MASS}
        self.tracked = expand(options.tracked, sorted(known), "--trackParameters")
        self.tracked_errors = expand(options.tracked_errors, self.model.parameters.labels, "--trackErrors")
        self._current = self.sets[0]
        self.start_output(options)

    def start_output(self, options: Common) -> None:
        self.options = options
        self.path = options.output_path()
        self.contents: dict[str, Value] = {}  # beside the tree
        self.other_files: dict[Path, Contents | bytes] = {}
        self.failures: list[str] = []
        self.table = Rows("limit")
        self.table.declare(DOUBLE, ["limit", "limitErr", "mh"])
        self.table.declare(INTEGER, ["syst", "iToy", "iSeed", "iChannel"])
        self.table.declare(FLOAT, ["t_cpu", "t_real", "quantileExpected"])
        self.table.reserved = _NEEDED_BRANCHES
        self.table.declare(FLOAT, [f"trackedParam_{name}" for name in self.tracked])
        self.table.declare(FLOAT, [f"trackedError_{name}" for name in self.tracked_errors])

    # The model

    @cached_property
    def start(self) -> Point:
        return Point(starting_values(self.workspace))

    @cached_property
    def prefit(self) -> Point:
        """Frequentist Asimov data move the start, but not what Combine calls the state before the fit."""
        return Point(starting_values(self._unfitted)) if self.options.toys == ASIMOV else self.start

    @cached_property
    def quantities(self) -> list[str]:
        """The parameters, and the named formulas of them."""
        return [*self.model.parameters.labels, *self.workspace.declared.texts_of_parameters()]

    @cached_property
    def nuisances(self) -> list[str]:
        return [name for name in constrained(self.workspace) if self.is_free(name) and name not in self.model.pois]

    def is_free(self, name: str) -> bool:
        return not self.model.parameters.held[self.model.parameters.position(name)]

    def workspace_for(self, data: Data) -> Workspace:
        """With the constraints where these data have them. Frequentist toys and Asimov data move them."""
        moved = np.flatnonzero(data.auxiliary[0] != self.model.observed.auxiliary[0])
        measured = {self.model.parameters.labels[k]: float(data.auxiliary[0, k]) for k in moved}
        return with_changes(self.workspace, Changes(measured=measured))

    def range_of(self, name: str) -> tuple[float, float]:
        """As Combine has it, even where a fit may pass an end."""
        item, index = self.workspace.declared.components[name]
        return item.low[index], item.high[index]

    def parameters_behind(self, names: Iterable[str]) -> list[str]:
        """Those that rows need, for the tracked quantities and these."""
        behind, _ = self.workspace.declared.behind([*names, *self.tracked, *self.tracked_errors])
        return self.model.parameters.present(behind)

    def value_of(self, name: str, point: Located) -> float:
        declared = self.workspace.declared
        if name not in declared.formulas:
            return float(point.values[name]) if name in declared.components else self.options.mass
        parameters, formulas = declared.behind([name])
        values = {parameter: point.values[parameter] for parameter in parameters}
        for formula in formulas:
            values[formula] = declared.formulas[formula].evaluate(values)
        return float(values[name])

    # Running

    def for_each(self, work: Callable[[Data], None]) -> None:
        """A toy whose fit fails has no rows."""
        options = self.options
        is_frequentist_asimov = options.toys == ASIMOV and options.is_frequentist
        for item in self.sets:
            self._current = item
            if options.saves_toys and options.toys and not options.toys_file and not is_frequentist_asimov:
                self.add_row(_GENERATED, at=self.start)
            try:
                work(item.data)
            except FitError as error:
                if len(self.sets) == 1:
                    raise
                self.failures.append(f"toy {item.number}: {error}")

    def add_row(
        self,
        quantile: float = OBSERVED,
        limit: float = 0.0,
        error: float = 0.0,
        *,
        at: Located | None = None,
        branches: Mapping[str, float] | None = None,
    ) -> None:
        """Tracked parameters are taken ``at`` a point; by default at the best fit."""
        row = {"limit": limit, "limitErr": error, "quantileExpected": quantile, "syst": 1}
        row |= {"mh": float(np.float32(self.options.mass)), **(branches or {})}
        row |= {"iToy": self._current.number, "iSeed": self.options.seed}
        if self.tracked or self.tracked_errors:
            at = at or templfit.fit(self.model, data=self._current.data)
            row |= {f"trackedParam_{name}": self.value_of(name, at) for name in self.tracked}
            row |= {f"trackedError_{name}": at.errors.get(name, 0.0) for name in self.tracked_errors}
        self.table.rows.append(row)

    def say(self, heading: str, *lines: str) -> None:
        if self.options.verbosity >= 0:
            write_out("\n".join(["", heading, *lines]))

    def save(self) -> None:
        """Writes what there is, and then raises if a part of it is missing."""
        contents: dict[str, Value] = {datasets.TOYS_FOLDER: Folder(), "limit": self.table.tree(), **self.contents}
        if self.options.saves_toys and self.options.toys:
            contents |= datasets.saved(self.sets)
        if self.options.saves_workspace:
            workspace = self.workspace_for(self.sets[0].data) if self.options.toys == ASIMOV else self.workspace
            snapshots = self.snapshots | {_BEFORE_FITS: Snapshot.of(workspace, self.start.values)}
            packed = replace(self.original, workspace=workspace, snapshots=snapshots)
            contents[self.options.workspace_name] = packed.as_text()
        write_files({self.path: contents, **self.other_files})
        if self.failures:
            raise FitError(f"{self.path} lacks some results: {listing(self.failures, 3)}")
