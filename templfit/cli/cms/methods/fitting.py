"""What the methods that fit have in common."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import templfit
from templfit.base.errors import RegionWarning, announce, silenced
from templfit.cli.cms.arguments import option, switch
from templfit.cli.cms.job import Job, Located, Method
from templfit.cli.cms.names import expand
from templfit.cli.cms.table import DOUBLE
from templfit.cli.cms.values import boolean, names, number
from templfit.edit.configure import Changes, with_changes
from templfit.infer.fit import FitResult
from templfit.infer.interval import ONE_SIGMA
from templfit.infer.regions import piece_at
from templfit.likelihood.data import Data
from templfit.likelihood.model import Model
from templfit.workspace.workspace import Workspace

WIDE_CL = 0.95
_NEAR_END = 0.1  # of a range
_ROUNDED_CL = 0.68  # Combine takes this for one sigma in its own search, and in cards without shapes lines.


class Ends(NamedTuple):
    low: float
    high: float


@dataclass(frozen=True, kw_only=True)
class FittingMethod(Method):
    is_robust: bool = option("--robustFit", read=boolean, default=False)
    wants_95: bool = option("--do95", read=boolean, default=False)
    prefit_value: float = option("--preFitValue", read=number, default=1.0)
    saves_nll: bool = switch("--saveNLL")
    unbounded: tuple[str, ...] = option("--autoBoundsPOIs", read=names, default=())
    unbounded_above: tuple[str, ...] = option("--autoMaxPOIs", read=names, default=())

    accepted = """
        --maxFailedSteps= --stepSize= --setRobustFitAlgo= --setRobustFitStrategy= --setRobustFitTolerance=
        --setCrossingTolerance= --keepFailures --protectUnbinnedChannels --forceRecreateNLL --nllbackend=
    """
    refused = "--profilingMode"

    def prepared(self, workspace: Workspace) -> Workspace:
        known = workspace.declared.components
        below = expand(_with_all(self.unbounded, workspace), known, "--autoBoundsPOIs")
        above = expand(_with_all(self.unbounded_above, workspace), known, "--autoMaxPOIs")
        return with_changes(workspace, Changes(open_below=below, open_above=below + above))

    def widened_range(self, job: Job, name: str, best: Located) -> Ends:
        """Combine refits, and each time doubles the reach from the far end, until the best fit is near no end."""
        low, high = job.range_of(name)
        moves_low = name in _with_all(self.unbounded, job.workspace)
        moves_high = moves_low or name in _with_all(self.unbounded_above, job.workspace)
        while low < high and math.isfinite(high - low):
            value = min(max(best.values[name], low), high)
            margin = _NEAR_END * (high - low)
            if moves_low and value < low + margin:
                low = value - (high - value)
            elif moves_high and value > high - margin:
                high = value + (value - low)
            else:
                break
        return Ends(low, high)

    def narrow_cl(self, job: Job) -> float:
        return _ROUNDED_CL if self.is_robust or job.original.is_plain_counting else ONE_SIGMA

    def declare_nll(self, job: Job) -> None:
        if self.saves_nll:
            job.table.declare(DOUBLE, ["nll", "nll0"])

    def nll_branches(self, job: Job, data: Data, twice_nll: float) -> dict[str, float]:
        """Their sum is the minimum."""
        if not self.saves_nll:
            return {}
        at_start = job.model.twice_nll(data=data) / 2
        offset = at_start if math.isfinite(at_start) else 0.0
        return {"nll": twice_nll / 2 - offset, "nll0": offset}


def _with_all(words: Sequence[str], workspace: Workspace) -> Sequence[str]:
    return workspace.pois if "*" in words else words


def intervals(
    model: Model, data: Data, best: FitResult, names: Sequence[str], cl: float, held: Sequence[str] = ()
) -> dict[str, Ends]:
    """The piece of each region that holds the best fit, as MINOS gives it. A fixed parameter's is a point."""
    found = {name: Ends(best.values[name], best.values[name]) for name in names}
    parameters = model.parameters
    free = [name for name in names if name not in held and not parameters.held[parameters.position(name)]]
    if not free:
        return found
    with silenced():  # The best fit has given its warnings.
        result = templfit.interval(model, free, cl=cl, data=data, fixed=held, start=best)
    for name, pieces in result.pieces.items():
        value = best.values[name]
        low, high = piece_at(pieces, value)
        item, index = model.workspace.declared.components[name]
        found[name] = Ends(
            low if math.isfinite(low) else min(item.low[index], value),
            high if math.isfinite(high) else max(item.high[index], value),
        )
        if len(pieces) > 1:
            listed = ", ".join(f"[{first:.4g}, {last:.4g}]" for first, last in pieces)
            announce([f"the region of {name} is {listed}; only the piece with the best fit is saved"], RegionWarning)
    return found


class ToyFit(NamedTuple):
    """All NaN if it failed."""

    values: Mapping[str, float]
    errors: Mapping[str, float]
    twice_nll: float
    saturated: float


def fitted_together(job: Job, model: Model, names: Iterable[str], held: Sequence[str] = ()) -> Iterator[ToyFit]:
    """The fit of each of the job's toys, with these quantities and the tracked ones."""
    fits = templfit.fit_each(model, [item.data for item in job.sets], job.parameters_behind(names), fixed=held)
    for row in range(len(job.sets)):
        values = {name: column[row] for name, column in fits.values.items()}
        errors = {name: column[row] if job.is_free(name) else 0.0 for name, column in fits.errors.items()}
        yield ToyFit(values, errors, fits.twice_nll[row], fits.saturated[row])
