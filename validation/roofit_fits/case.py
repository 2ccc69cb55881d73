"""One fit, as both programs are told of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

import templfit
from templfit import unbinned
from templfit.base.arrays import Array

Columns = dict[str, Array]
WEIGHT = "weight"  # the name of that column


@dataclass(frozen=True)
class Case:
    """The pdf named "model" is fitted. A conditional observable is drawn from the pdf named after it, as "of_y"."""

    name: str
    declaration: str  # statements of RooFit's factory, with blanks between them
    events: int
    observables: Sequence[str] = ("x",)
    truth: Mapping[str, float] = field(default_factory=dict)  # where the events are drawn, if not at the start
    ranges: Mapping[str, Sequence[tuple[float, float]]] = field(default_factory=dict)
    conditional: Sequence[str] = ()
    constraints: Sequence[str] = ()
    weight: str = ""  # a formula of the observables
    bins: int | None = None
    chi2: bool = False
    drawn_from: str = "model"
    cache_bins: int | None = None  # of RooFit's convolutions

    @property
    def statements(self) -> list[str]:
        return self.declaration.split()

    def draw(self, seed: int) -> Columns:
        shapes = unbinned.factory(self.statements)
        given: Columns = {}
        for name in self.conditional:
            given |= shapes.pdf(f"of_{name}", [name]).sample(self.events, seed=seed + 1)
        pdf = shapes.pdf(self.drawn_from, self.observables)
        if isinstance(pdf, unbinned.Simultaneous):
            return self._draw_by_state(pdf, seed)
        columns = pdf.sample(self.events, dict(self.truth), seed=seed, given=given)
        if self.weight:
            weight = unbinned.formula(self.weight, *(pdf.variables[name] for name in self.observables))
            columns[WEIGHT] = np.asarray(weight.expression.evaluate(columns))
        return columns

    def _draw_by_state(self, whole: unbinned.Simultaneous, seed: int) -> Columns:
        """Each state has its yields, or else the case's number of events."""
        parts = []
        for number, (state, pdf) in enumerate(whole.pdfs.items()):
            truth = {name: value for name, value in self.truth.items() if name in pdf.variables}
            columns = pdf.sample(None if pdf.extended else self.events, truth, seed=100 * seed + number)
            count = len(columns[self.observables[0]])
            parts.append(columns | {whole.category.name: np.full(count, float(whole.codes[state]))})
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def model(self, columns: Columns) -> templfit.Model:
        return unbinned.factory(self.statements).model(
            "model",
            columns,
            weight=WEIGHT if self.weight else None,
            ranges=self.ranges,
            conditional=self.conditional,
            constraints=self.constraints,
            bins=self.bins,
            chi2=self.chi2,
        )
