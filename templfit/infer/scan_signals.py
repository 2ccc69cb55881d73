"""CLs or limits for every signal of a table of yields."""

from collections.abc import Sequence
from hashlib import sha256

import numpy as np

from templfit.base.errors import InputError, listing, located
from templfit.base.files import PathLike
from templfit.edit.signal import SIGNAL, add_signal, scaled_samples, signal_strength
from templfit.edit.yields import sample_of
from templfit.formats.signal_tables import SignalTable, read_signals
from templfit.infer.options import FitOptions, Fixed, Scheduler, Shard, Start, ToyOptions
from templfit.infer.patchset import PatchsetPoint, PatchsetResult
from templfit.infer.settings import Bounds
from templfit.infer.signal_runs import Signal, SignalRun, SignalTest
from templfit.infer.verb import verb
from templfit.likelihood.data import DataLike
from templfit.model.declared_model import DeclaredModel


@verb
def scan_signals(
    background: DeclaredModel,
    signals: object,
    compute: str = "cls",
    *,
    coordinates: Sequence[str] = (),
    uncertainty: float | None = None,
    sample: str | None = None,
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
    """Test each signal of a table of yields. The model is compiled once, and fitted once without signal.

    Args:
        background: A workspace without signal, or one with a signal whose yields are replaced and whose modifiers stay.
        signals: An array [signals, bins] by channel, a list of yields by channel, a data frame or a text file. A column
            is named "CHANNEL", "CHANNEL[BIN]" or "name". Channels that are left out have no signal.
        compute: "cls" runs ``hypotest`` at each point, and "limit" runs ``upper_limit``.
        coordinates: Further columns, which describe a signal by numbers such as its masses.
        uncertainty: The relative one of a new signal, as in ``add_signal``.
        sample: The signal whose yields are replaced, if the POI scales several.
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

    >>> background = templfit.prune(templfit.load("examples/search.json"), samples="signal")
    >>> signals = {"mass": [400, 450], "signal_region": [[0, 1, 4, 9, 3, 1, 0], [0, 0, 1, 3, 9, 6, 1]]}
    >>> cls = templfit.scan_signals(background, signals, coordinates=["mass"], uncertainty=0.1).observed
    """
    table = read_signals(signals, background, coordinates)
    with located(background.source):
        strength = signal_strength(background, poi)
        present = _present_signal(background, strength, sample)
        if present and uncertainty:
            raise InputError(f"the signal {present!r} has its own modifiers; prune it to use an uncertainty instead")
    name = present or sample or SIGNAL
    workspace = background
    if not present:
        ones = {channel: np.ones(yields.shape[1]) for channel, yields in table.yields.items()}
        workspace = add_signal(background, ones, uncertainty=uncertainty, name=name, poi=strength)
    digest = sha256(repr([table.digest(), name, uncertainty or None]).encode()).hexdigest()
    test = SignalTest(mask, blind, test_stat, quantiles, prefit, toys, poi_value, cl, values, points, seed, ensemble)
    fit_options = FitOptions(data, poi, fixed, start, bounds, optimizer, restarts)
    run = SignalRun(background, _Rows(table, workspace, name), compute, test, fit_options)
    return run.result(digest, ToyOptions(seed, ensemble, workers, scheduler, progress, shard, checkpoint))


def _present_signal(workspace: DeclaredModel, poi: str, sample: str | None) -> str | None:
    scaled = scaled_samples(workspace, poi)
    if not scaled or sample in scaled:
        return sample if scaled else None
    if sample is None and len(scaled) == 1:
        return scaled[0]
    raise InputError(f"{poi!r} scales {listing(scaled)}; name one of these with sample= or --sample, or prune them")


class _Rows:
    """All are of one family."""

    def __init__(self, table: SignalTable, workspace: DeclaredModel, sample: str) -> None:
        self.labels = table.labels
        self._table = table
        self._workspace = workspace
        self._sample = sample
        self._yields = {name: yields for name, yields in table.yields.items() if yields.any()} or table.yields
        with located(workspace.source):
            for name in self._yields:
                if sample_of(workspace.channels_by_name[name], sample).pdf is not None:
                    raise InputError(f"channel {name!r}: the signal {sample!r} has a pdf, and so no yields by bin")
        self._emptied = {
            (channel.name, sample): np.zeros(len(item.data))
            for channel in workspace.channels
            for item in channel.samples
            if item.name == sample and channel.name not in self._yields
        }

    def __len__(self) -> int:
        return len(self._table.names)

    def point(self, index: int) -> PatchsetPoint:
        return PatchsetPoint(name=self._table.names[index], values=self._table.values[index].tolist(), index=index)

    def signal(self, index: int) -> Signal:
        given = {(channel, self._sample): yields[index] for channel, yields in self._yields.items()}
        return Signal(0, given | self._emptied)

    def workspace(self, family: int) -> DeclaredModel:
        return self._workspace
