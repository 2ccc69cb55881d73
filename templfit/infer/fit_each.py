"""Fits of many data sets, as one batch."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError
from templfit.base.tables import Table, value_and_error
from templfit.infer.blinding import pose
from templfit.infer.options import FitOptions, Fixed, Start
from templfit.infer.problem import BEST_FIT_TOLERANCE
from templfit.infer.result import Result
from templfit.infer.rows import Labels
from templfit.infer.settings import Bounds, Settings
from templfit.infer.toys.statistics import variances_of
from templfit.infer.verb import verb
from templfit.likelihood.data import Data
from templfit.likelihood.model import Model


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class FitsResult(Result):
    """Each array has an entry for each data set, which is NaN if its fit failed."""

    kind = "fits"
    values: Mapping[str, Array]
    errors: Mapping[str, Array]  # NaN also for a parameter that is fixed or at a bound
    twice_nll: Array
    saturated: Array  # the statistic of ``gof``; NaN unless the model has bins alone

    @property
    def failures(self) -> int:
        return int(np.isnan(self.twice_nll).sum())

    def tables(self) -> Iterator[Table]:
        fitted = ~np.isnan(self.twice_nll)
        columns = {name: values[fitted] for name, values in self.values.items() if fitted.any()}
        labels = Labels(self)
        rows = [
            (labels.parameter(name), *value_and_error(values.mean(), values.std())) for name, values in columns.items()
        ]
        yield Table(f"Fits of {fitted.sum()} data sets", ["parameter", "mean", "spread"], rows)


@verb
def fit_each(
    model: Model,
    datasets: Sequence[Data],
    parameters: Sequence[str] | str = "*",
    *,
    poi: str | None = None,
    fixed: Fixed = None,
    start: Start = None,
    bounds: Bounds | None = None,
    optimizer: str = "newton",
    restarts: int = 0,
) -> FitsResult:
    """Fit many simulated data sets, several times as quickly as ``fit`` does one by one.

    Args:
        model: From ``Workspace.model``.
        datasets: From ``generate``, ``asimov`` or ``load_data``, of this model or another with the same channels.
        parameters: Those to report: names, groups or patterns.

    >>> model = templfit.load("examples/search.json").model()
    >>> mus = templfit.fit_each(model, templfit.generate(model, toys=20), "mu").values["mu"]
    """
    if not datasets or not all(data.simulated for data in datasets):
        raise InputError("fit_each needs at least one data set, and only simulated ones")
    matched = [model.data(data) for data in datasets]
    first = replace(matched[0], label=f"{len(matched)} data sets")
    problem = pose(model, FitOptions(first, poi, fixed, start, bounds, optimizer, restarts))
    positions = problem.parameters.positions(parameters)

    rows = []
    size = problem.model.batch_size
    for begin in range(0, len(matched), size):
        data = replace(Data.join(matched[begin : begin + size]), simulated=True, simulated_sets=None)
        batch = replace(problem.batch(len(data), data), tolerance=BEST_FIT_TOLERANCE)
        found = problem.attempt(batch)
        variances, _ = variances_of(problem, batch, found)
        twice_nll = 2 * (found.value + problem.model.constant(data))
        numbers = np.column_stack([twice_nll, 2 * found.value, found.x[:, positions], np.sqrt(variances[:, positions])])
        rows.append(np.where((found.converged & np.isfinite(found.value))[:, None], numbers, np.nan))
    twice_nll, saturated, *columns = np.vstack(rows).T

    if failed := np.isnan(twice_nll).sum():
        problem.note(f"the fits of {failed} of {len(matched)} data sets failed")
    labels = [problem.parameters.labels[k] for k in positions]
    has_events = not problem.model.mask.events.issuperset(model.event_channels)
    return FitsResult(
        values=dict(zip(labels, columns[: len(labels)], strict=True)),
        errors=dict(zip(labels, columns[len(labels) :], strict=True)),
        twice_nll=twice_nll,
        saturated=np.full(len(saturated), np.nan) if has_events else saturated,
        **problem.record(Settings(parameters=parameters)),
    )
