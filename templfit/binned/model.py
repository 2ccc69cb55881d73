"""The compiled likelihood of a workspace."""

import copy
import re
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from itertools import accumulate
from typing import Any, Self

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError, announce, listing, nearest, suggest
from templfit.binned.curves import FREE, Curves
from templfit.binned.evaluation import BinnedEvaluation, Prediction
from templfit.binned.layout import Layout, plan_layouts
from templfit.binned.rows import Lowering, Region
from templfit.binned.screen import FarScreen, Screen
from templfit.binned.stack import Stack
from templfit.binned.sums import sum_variances, yield_sums
from templfit.likelihood import poisson
from templfit.likelihood.constraints import Constraints
from templfit.likelihood.curvature import Footprint, Pattern
from templfit.likelihood.formulas import Formulas
from templfit.likelihood.parameters import Parameters
from templfit.likelihood.protocol import Data, DataLike
from templfit.workspace.editing import matching
from templfit.workspace.expression import Expression
from templfit.workspace.workspace import Workspace

MAX_NUMBERS = 1_000_000_000  # in the largest dense array
_BATCH_NUMBERS = 800_000  # about what stays in the cache
_MISSPELT = 0.82


class BinnedModel:
    """Get one from ``Workspace.model()``. It implements ``templfit.likelihood.protocol.Likelihood``."""

    constraints: Constraints
    formulas: Formulas
    curves: Curves
    stacks: list[Stack]
    bin_sources: Array  # where each bin lies among the stacks' padded bins
    has_shifts: bool
    floor: Array | None

    def __init__(
        self,
        workspace: Workspace,
        pois: Sequence[str] | None = None,
        mask: Sequence[str] = (),
        blind: Sequence[str] = (),
    ) -> None:
        self.workspace, self.source, declared = workspace, workspace.source, workspace.declared
        groups = {"autoMCStats": [item.name for plan in declared.bin_errors.values() for item in plan.parameters]}
        groups = {**(groups if declared.bin_errors else {}), **workspace.document.get("groups", {})}
        self.parameters = Parameters(list(declared.sets.values()), groups)
        self.constraints = Constraints(self.parameters, declared.blocks)
        ends = list(accumulate((channel.bins for channel in workspace.channels), initial=0))
        self.channels = {channel.name: slice(*ends[k : k + 2]) for k, channel in enumerate(workspace.channels)}
        self.bins = ends[-1]
        self.named_formulas: Mapping[str, Expression] = declared.formulas
        self.choices: Mapping[str, Any] = {
            key: list(value) for key, value in (("mask", mask), ("blind", blind)) if value
        }
        secret = [name for name in blind if self.parameters.find(name) is not None]
        self.blinded = np.isin(np.arange(self.parameters.size), self.parameters.positions(secret))
        self.hidden = self._chosen_bins(
            [name for name in blind if name not in secret or name in self.channels], "channel or parameter"
        )
        counts = np.concatenate([channel.observed for channel in workspace.channels])
        self.observed = Data(np.where(self.hidden, 0.0, counts)[None], self.constraints.observed[None])
        self.floor = self._by_bin("floor", lambda channel: np.full(channel.bins, channel.spec.get("floor", -np.inf)))
        self.masked = self._by_bin("masked", lambda channel: channel.masked)
        if mask:
            self.masked = self._chosen_bins(mask, "channel") | (False if self.masked is None else self.masked)
        self.pois = workspace.pois if pois is None else tuple(filter(None, pois))
        try:
            notes = self._check_pois(pois is not None)
            self._compile()
            self._check_data(self.observed)
        except InputError as error:
            raise InputError(f"{self.source}: {error}") from None
        self.warnings = workspace.warnings + notes
        announce(notes)

    def _by_bin(self, key: str, values: Callable[[Any], Array]) -> Array | None:
        channels = self.workspace.channels
        return np.concatenate([values(c) for c in channels]) if any(key in c.spec for c in channels) else None

    def _chosen_bins(self, patterns: Sequence[str], what: str) -> Array:
        """From channel names or patterns, each perhaps followed by bin numbers: "signal*" or "signal:0,3-5"."""
        chosen = np.zeros(self.bins, bool)
        for text in patterns:
            match = (
                None
                if text in self.channels
                else re.fullmatch(r"(.+):(\d{1,9}(-\d{1,9})?(,\d{1,9}(-\d{1,9})?)*)", text)
            )
            for name in matching(match[1] if match else text, self.channels, what, self.source):
                own = chosen[self.channels[name]]
                for span in match[2].split(",") if match else [f"0-{len(own) - 1}"]:
                    first, last = int(span.partition("-")[0]), int(span.rpartition("-")[2])
                    if not first <= last < len(own):
                        raise InputError(
                            f"{self.source}: channel {name!r} has the bins 0 to {len(own) - 1}, not {span}"
                        )
                    own[first : last + 1] = True
        return chosen

    def masking(self, masked: Array) -> Self:
        other = copy.copy(self)
        other.masked = masked
        return other

    def for_data(self, data: Data) -> Self:
        if data.simulated or not self.hidden.any():
            return self
        return self.masking(self.hidden if self.masked is None else self.hidden | self.masked)

    def like(self, workspace: Workspace) -> Self:
        other = type(self)(workspace)
        other.masked, other.hidden = self.masked, self.hidden
        return other

    def _check_pois(self, chosen: bool) -> tuple[str, ...]:
        """A POI that is absent is a typo if it looks like another parameter, and otherwise awaits a signal patch."""
        notes, waiting = [], self.workspace.unused_settings()
        for name in self.pois:
            if chosen or self.parameters.find(name) is not None:
                self.parameters.position(name)
            elif name not in waiting and (match := nearest(name, self.parameters.sizes, _MISSPELT)):
                raise InputError(f"the POI {name!r} is not a parameter; did you mean {match!r}?")
            else:
                notes.append(f"{self.source}: no modifier uses the POI {name!r}, so this is a background-only model")
        return tuple(notes)

    def _compile(self) -> None:
        lowering = Lowering(self.workspace.declared, self.parameters)
        regions, self.formulas = lowering.regions(self.workspace.channels), lowering.formulas
        size, blocks = self.parameters.size, self.constraints.blocks
        padding = size + len(self.formulas)
        self.curves, curved = _curves(regions, size, padding)
        always_shared = np.concatenate([self.formulas.arguments, np.arange(size, padding), *(b.index for b in blocks)])
        layouts = plan_layouts(regions, always_shared, padding)
        _check_size(layouts)
        self.stacks = [Stack(layout, self.curves, self.bins) for layout in layouts]
        footprints = [stack.footprint for stack in self.stacks] + [Footprint(block.index[None]) for block in blocks]
        self.pattern = Pattern(footprints, size, len(self.formulas), self.formulas.arguments)
        if len(self.pattern.root) ** 2 > MAX_NUMBERS / 4:
            raise InputError(
                f"{len(self.pattern.root):,} shared parameters are above the limit of {int((MAX_NUMBERS / 4) ** 0.5):,}"
            )
        self.bin_sources = np.concatenate([stack.bins.ravel() for stack in self.stacks]).argsort()[: self.bins]
        self.screen = Screen(self.stacks, self.curves, curved)
        pois = self.parameters.positions(name for name in self.pois if self.parameters.find(name) is not None)
        self.far_screen = FarScreen(self.parameters, self.constraints, curved, self.formulas.folding, pois)
        self.turning = self.formulas.folding
        self.has_shifts = any(stack.templates.sizes is not None for stack in self.stacks)
        self.few_bins = self.pattern.single and not self.formulas and self.bins < 0.6 * size and self.bins * size < 1e5
        numbers = sum(stack.numbers for stack in self.stacks) + len(self.pattern.root) ** 2 + 8 * size
        self.batch_size = max(1, _BATCH_NUMBERS // numbers)

    @cached_property
    def _never_filled(self) -> Array:
        """The bins whose yield is zero whatever the parameters."""
        content = np.zeros(self.bins + 1)
        for stack in self.stacks:
            templates = stack.templates
            cells = (
                np.abs(templates.nominal)
                + stack.own.variances
                + (0 if templates.floor is None else templates.floor > 0)
            )
            if not cells.any(axis=-1)[stack.bins < self.bins].all():
                cells = cells + templates.reach
            content[stack.bins] = cells.sum(axis=-1)
        empty: Array = content[:-1] == 0
        return empty if self.floor is None else empty & ~(self.floor > 0)

    def _check_data(self, data: Data) -> None:
        stray = self._never_filled & (data.counts > 0).any(axis=0)
        if names := self.bin_names(stray if self.masked is None else stray & ~self.masked):
            raise InputError(f"events are observed where the model always predicts none: {listing(names)}")

    def bin_names(self, chosen: Array) -> list[str]:
        if not chosen.any():
            return []
        return [
            f"channel {name!r} bin {k}" for name, bins in self.channels.items() for k in np.flatnonzero(chosen[bins])
        ]

    @property
    def digest(self) -> Callable[[], str]:
        return self.workspace.digest

    def data(self, given: DataLike = None) -> Data:
        """The observed data; or ``given``, which may be counts by channel, with the observed ones for the rest."""
        if given is None:
            return self.observed
        if not isinstance(given, Data | Mapping):
            raise InputError("data must be counts by channel name, or data made by templfit, such as Asimov data")
        data = given if isinstance(given, Data) else Data(self._counts(given), self.observed.auxiliary, "given counts")
        if (data.counts.shape, data.auxiliary.shape) != (self.observed.counts.shape, self.observed.auxiliary.shape):
            raise InputError(f"the data must be one data set of this model, with {self.bins} bins")
        if names := self.bin_names(~((data.counts[0] >= 0) & (data.counts[0] < np.inf))):
            raise InputError(f"counts must be finite and not negative: {listing(names)}")
        self._check_data(data)
        return data

    def _counts(self, by_channel: Mapping[str, Any]) -> Array:
        counts = self.observed.counts.copy()
        for name, values in by_channel.items():
            if name not in self.channels:
                raise InputError(f"there is no channel {name!r}{suggest(name, self.channels)}")
            if self.hidden[self.channels[name]].any():
                raise InputError(f"channel {name!r} is blinded, so it takes only simulated data")
            target = counts[0, self.channels[name]]
            try:
                target[:] = np.asarray(values, float).reshape(target.shape)
            except (TypeError, ValueError):
                raise InputError(f"the data of channel {name!r} must be {len(target)} numbers") from None
        return counts

    def evaluate(self, x: Array, data: Data, softness: float = 0.0) -> BinnedEvaluation:
        return BinnedEvaluation(self, x, data, softness)

    def constant(self, data: Data) -> Array:
        counts = data.counts if self.masked is None else data.counts[:, ~self.masked]
        total: Array = poisson.saturated(counts).sum(axis=1) + self.constraints.constant(data.auxiliary)
        return total

    def expected(self, x: Array) -> Data:
        with np.errstate(all="ignore"):
            return Prediction(self, x).asimov()

    def draw(self, x: Array, generators: Sequence[np.random.Generator], count: int) -> Array:
        means = np.concatenate(
            [self.expected(x[k : k + self.batch_size]).counts for k in range(0, len(x), self.batch_size)]
        )
        parts = [means] * len(generators) if len(x) == 1 else np.split(means, len(generators))
        return np.concatenate([poisson.draw(rng, part, count) for rng, part in zip(generators, parts, strict=True)])

    def yield_sums(self, x: Array, weights: Sequence[Array]) -> list[Array]:
        with np.errstate(all="ignore"):
            return yield_sums(self, x, weights)

    def sum_variances(self, x: Array, inverse: Any, weights: Sequence[Array], softness: float) -> list[Array]:
        with np.errstate(all="ignore"):
            return sum_variances(self, x, inverse, weights, softness)

    def effective_events(self, expected: Data) -> float:
        """The size of the single bin in which the likelihood ratio would be as skewed."""
        base, other = np.maximum(expected.counts, 1e-20)
        weights = np.abs(np.log(other / base)) * (1 if self.masked is None else ~self.masked)
        if not weights.any():
            return np.inf
        weights /= weights.max()
        return float((base @ weights**2) ** 3 / (base @ weights**3) ** 2)

    def twice_nll(self, values: Mapping[str, Any] | None = None, *, data: DataLike = None) -> float:
        """-2 ln L with all constants. Parameters that are not named keep their initial values."""
        chosen = self.data(data)
        model = self.for_data(chosen)
        with np.errstate(all="ignore"):
            return float(
                2 * (model.evaluate(self.parameters.vector(values)[None], chosen).value + model.constant(chosen))[0]
            )

    def yields(self, values: Mapping[str, Any] | None = None) -> dict[str, Array]:
        """The expected counts of each channel."""
        counts = self.expected(self.parameters.vector(values)[None]).counts[0]
        return {name: counts[bins] for name, bins in self.channels.items()}

    def __repr__(self) -> str:
        return f"<Model of {self.source}: {self.bins} bins, {self.parameters.size} parameters, POIs {list(self.pois)}>"


def _curves(regions: list[Region], parameters: int, padding: int) -> tuple[Curves, Array]:
    """The model's curves, and the parameters that have an interpolated effect."""
    rows = [row for region in regions for row in region.rows]
    items = [item for row in rows for item in row.effects]
    sizes = [len(item.variables) for item in items]
    variables = np.concatenate([[padding], *(item.variables for item in items)])
    radii = np.repeat([1.0, *(item.radius for item in items)], [1, *sizes])
    interpolated = np.repeat([False, *(getattr(item, "scheme", None) != FREE for item in items)], [1, *sizes])
    curved = np.flatnonzero(np.bincount(variables[interpolated], minlength=1)[:parameters])
    return Curves(variables, radii, padding + 1), curved


def _check_size(layouts: list[Layout]) -> None:
    for layout in layouts:
        (groups, channels, bins, samples), width = layout.shape, layout.columns.shape[1]
        shifted = any(row.shifts for *_, row in layout.rows())
        numbers = groups * width * max(channels * (2 * bins * samples if shifted else bins + samples), 4 * width)
        if numbers > MAX_NUMBERS:
            raise InputError(
                f"bins times samples times systematics need {numbers:,} numbers; the limit is {MAX_NUMBERS:,}"
            )
