"""CLs or limits at every point of a patchset."""

from collections.abc import Sequence
from hashlib import sha256

import numpy as np

from templfit.base.files import PathLike
from templfit.base.jsontext import compact
from templfit.edit.patch_families import patch_families
from templfit.edit.patchset import PatchSet
from templfit.edit.yields import with_yields
from templfit.infer.options import FitOptions, Fixed, Scheduler, Shard, Start, ToyOptions
from templfit.infer.patchset import PatchsetPoint, PatchsetResult
from templfit.infer.settings import Bounds
from templfit.infer.signal_runs import Signal, SignalRun, SignalTest
from templfit.infer.verb import verb
from templfit.likelihood.data import DataLike
from templfit.model.declared_model import DeclaredModel


@verb
def scan_patchset(
    background: DeclaredModel,
    patchset: PatchSet,
    compute: str = "cls",
    *,
    mask: Sequence[str] = (),
    blind: Sequence[str] = (),
    test_stat: str = "qtilde",
    quantiles: Sequence[float] | None = None,
    prefit: bool = False,
    toys: int | None = None,
    poi_value: float | None = None,
    cl: float | None = None,
    values: Sequence[float] | None = None,
    points: int | None = None,
    data: DataLike = None,
    poi: str | None = None,
    fixed: Fixed = None,
    start: Start = None,
    bounds: Bounds | None = None,
    optimizer: str = "newton",
    restarts: int = 0,
    seed: int = 0,
    ensemble: str = "frequentist",
    workers: int | None = None,
    scheduler: Scheduler = None,
    progress: bool = False,
    shard: Shard = None,
    checkpoint: PathLike | None = None,
) -> PatchsetResult:
    """Verify the digest of the background, and then test each signal of a patchset.

    Args:
        background: The workspace that the patches apply to.
        patchset: From ``load_patchset`` or ``PatchSet.create``.
        compute: "cls" runs ``hypotest`` at each point, and "limit" runs ``upper_limit``.
        mask: Channels or bins that are not fitted, as in ``Workspace.model``.
        blind: Channels, bins or parameters that no result may show, as in ``Workspace.model``.
        test_stat: "qtilde" or "q"; with toys also "tevatron" or "lep".
        quantiles: Those of the expected band; by default -2 to +2 sigma.
        prefit: As in ``hypotest``.
        toys: How many to draw for each hypothesis. Without them, the asymptotic formulas are used.
        poi_value: For "cls", the value of the POI to test; by default 1.
        cl: For "limit", the confidence level; by default 0.95.
        values: For "limit", as in ``upper_limit``.
        points: For "limit", as in ``upper_limit``.

    >>> workspace = templfit.load("examples/search.json")
    >>> background = templfit.prune(workspace, samples="signal")
    >>> patchset = templfit.PatchSet.create(background, {"m450": ([450], workspace)}, labels=["mass"])
    >>> limit = templfit.scan_patchset(background, patchset, "limit").points[0]["observed"]
    """
    patchset.verify(background)
    digest = sha256(compact(patchset.document)).hexdigest()
    test = SignalTest(mask, blind, test_stat, quantiles, prefit, toys, poi_value, cl, values, points, seed, ensemble)
    fit_options = FitOptions(data, poi, fixed, start, bounds, optimizer, restarts)
    run = SignalRun(background, _Patches(background, patchset), compute, test, fit_options)
    return run.result(digest, ToyOptions(seed, ensemble, workers, scheduler, progress, shard, checkpoint))


class _Patches:
    """A family has the number of its first patch."""

    def __init__(self, background: DeclaredModel, patchset: PatchSet) -> None:
        self.labels = patchset.labels
        self._background = background
        self._patchset = patchset
        self._names = list(patchset.values)
        self._relatives = patch_families(background, patchset)

    def __len__(self) -> int:
        return len(self._names)

    def point(self, index: int) -> PatchsetPoint:
        name = self._names[index]
        return PatchsetPoint(name=name, values=list(self._patchset.values[name]), index=index)

    def signal(self, index: int) -> Signal:
        return Signal(*self._relatives.get(index, (index, {})))

    def workspace(self, family: int) -> DeclaredModel:
        workspace = self._patchset.apply(self._background, self._names[family], verify=False)
        if family not in self._relatives:
            return workspace
        # The relatives may fill the bins that it leaves empty.
        return with_yields(workspace, {key: np.ones(len(row)) for key, row in self._relatives[family].yields.items()})
