"""What every compiled model has: parameters, constraints, the bookkeeping of bins, masks and blinding."""

import copy
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any, Self

import numpy as np

from templfit.base.arguments import checked
from templfit.base.arrays import Array
from templfit.base.errors import InputError, announce, listing, located, nearest, suggest
from templfit.base.tables import Displayed, Table
from templfit.edit.editing import matching
from templfit.expression import Expression
from templfit.likelihood.auxiliary import AuxiliaryLayout
from templfit.likelihood.constraints import Constraints
from templfit.likelihood.counts import CountTerms
from templfit.likelihood.curvature import Footprint, Pattern
from templfit.likelihood.data import Data, DataLike
from templfit.likelihood.layout import Binning, EventSpace, Layout
from templfit.likelihood.parameters import Parameters
from templfit.likelihood.prior import PriorEvaluation
from templfit.likelihood.protocol import EdgeFinder, Evaluation
from templfit.workspace.workspace import Workspace

_MISSPELT = 0.82


class Model(Displayed):
    """Get one from ``Workspace.model()``. Subclasses add bins and events to the constraints that it evaluates."""

    batch_size, cheap_steering = 64, False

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
        self.coupled = self.parameters.positions(declared.of_events)
        self.edge_finders: list[EdgeFinder] = []
        self.event_channels = [spec["name"] for spec in workspace.unbinned]
        ends = list(accumulate((channel.bins for channel in workspace.channels), initial=0))
        self.channels = {channel.name: slice(*ends[k : k + 2]) for k, channel in enumerate(workspace.channels)}
        self.bins = ends[-1]
        self.sweeps: Mapping[int, Array] = {}
        self.named_formulas: Mapping[str, Expression] = declared.formulas
        self.choices: Mapping[str, Any] = {
            key: list(value) for key, value in (("mask", mask), ("blind", blind)) if value
        }
        secret = self.parameters.present(blind)
        self.blinded = np.isin(np.arange(self.parameters.size), self.parameters.positions(secret))
        shown = [name for name in blind if name not in secret or name in [*self.channels, *self.event_channels]]
        self.hidden, self.hidden_events = self._chosen(shown, "channel or parameter")
        self.skipped = frozenset(spec["name"] for spec in workspace.unbinned if spec.get("masked"))
        counts = np.concatenate([[], *(channel.observed for channel in workspace.channels)])
        errors = np.concatenate([[], *(channel.errors for channel in workspace.channels)])
        self.terms = CountTerms(errors if errors.any() else None)
        self.observed = Data(np.where(self.hidden, 0.0, counts)[None], self.constraints.observed[None])
        self.masked = self.by_bin("masked", lambda channel: channel.masked)
        if mask:
            bins, names = self._chosen(mask, "channel")
            self.masked, self.skipped = bins | self.unfitted, self.skipped | names
        self.pois = workspace.pois if pois is None else tuple(filter(None, pois))
        with located(self.source):
            self._notes = self._check_pois(pois is not None)
            self._compile()
            self._name_data()
            self._check_data(self.observed)
        self.warnings = (*workspace.warnings, *self._notes)
        announce(self._notes)

    def _name_data(self) -> None:
        channels = self.workspace.channels
        all_pdfs = all("pdf" in sample for channel in channels for sample in channel.spec["samples"])
        self.layout = Layout(
            source=self.source,
            binned={channel.name: Binning.of(channel, self.channels[channel.name]) for channel in channels},
            unbinned=self._event_spaces(),
            auxiliary=AuxiliaryLayout(self.parameters, self.constraints),
            hidden=self.hidden,
            hidden_events=self.hidden_events,
            lone_pdf=all_pdfs and len(self.workspace.channel_specs) == 1,
        )
        self.observed = replace(self.observed, layout=self.layout)

    def _event_spaces(self) -> Mapping[str, EventSpace]:
        return {}

    def by_bin(self, key: str, values: Callable[[Any], Array]) -> Array | None:
        channels = self.workspace.channels
        return np.concatenate([values(c) for c in channels]) if any(key in c.spec for c in channels) else None

    def _chosen(self, patterns: Sequence[str], what: str) -> tuple[Array, frozenset[str]]:
        """Bins and unbinned channels, from patterns that bin numbers may follow: "signal*" or "signal:0,3-5"."""
        chosen, unbinned = np.zeros(self.bins, bool), set[str]()
        for text in patterns:
            match = (
                None
                if text in self.channels
                else re.fullmatch(r"(.+):(\d{1,9}(-\d{1,9})?(,\d{1,9}(-\d{1,9})?)*)", text)
            )
            names = matching(
                match[1] if match else text,
                [*self.channels, *self.event_channels] if not match else self.channels,
                what,
                self.source,
            )
            unbinned |= names - self.channels.keys()
            for name in names & self.channels.keys():
                own = chosen[self.channels[name]]
                for span in match[2].split(",") if match else [f"0-{len(own) - 1}"]:
                    first, last = int(span.partition("-")[0]), int(span.rpartition("-")[2])
                    if not first <= last < len(own):
                        raise InputError(
                            f"{self.source}: channel {name!r} has the bins 0 to {len(own) - 1}, not {span}"
                        )
                    own[first : last + 1] = True
        return chosen, frozenset(unbinned)

    def with_parameters(self, parameters: Parameters) -> Self:
        other = copy.copy(self)
        other.parameters = parameters
        if parameters.low is not self.parameters.low and self._searches_ranges():
            other.edge_finders = []
            other.sweeps = {}
            other._notes = []
            other._compile()
            other._name_data()
        return other

    def _searches_ranges(self) -> bool:
        """Whether what was compiled depends on the bounds, as the sweeps of formulas and the hunts of peaks do."""
        return bool(self.event_channels)

    def masking(self, masked: Array) -> Self:
        other = copy.copy(self)
        other.masked = masked
        return other

    def for_data(self, data: Data) -> Self:
        if data.simulated or not (self.hidden.any() or self.hidden_events):
            return self
        other = self.masking(self.hidden | self.unfitted)
        other.skipped = self.skipped | self.hidden_events
        return other

    def like(self, workspace: Workspace) -> Self:
        other = type(self)(workspace)
        other.masked, other.hidden = self.masked, self.hidden
        other.skipped, other.hidden_events = self.skipped, self.hidden_events
        other._name_data()
        return other

    def _check_pois(self, chosen: bool) -> list[str]:
        """A POI that is absent is a typo if it looks like another parameter, and otherwise awaits a signal patch."""
        notes, waiting = [], self.workspace.unused_settings()
        for name in self.pois:
            if chosen or self.parameters.find(name) is not None:
                self.parameters.position(name)
            elif name not in waiting and (match := nearest(name, self.parameters.sizes, _MISSPELT)):
                raise InputError(f"the POI {name!r} is not a parameter; did you mean {match!r}?")
            else:
                notes.append(f"{self.source}: no modifier uses the POI {name!r}, so this is a background-only model")
        return notes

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
        """The observed data, or ``given`` as data of this model.

        Data of any model are matched by name. Counts by channel are completed with the observed ones.
        """
        if given is None:
            return self.observed
        if not isinstance(given, Data | Mapping):
            raise InputError("data must be counts by channel name, or data made by templfit, such as Asimov data")
        data = given if isinstance(given, Data) else self._given(given)
        made_for = data.layout or self.layout
        if (data.counts.shape, data.auxiliary.shape) != ((1, made_for.bins), (1, made_for.auxiliary.parameters.size)):
            raise InputError(f"the data must be one data set of {made_for.source}, with {made_for.bins} bins")
        data = data.matched_to(self.layout)
        if names := self.bin_names(~(((data.counts[0] >= 0) | self.terms.gaussian) & np.isfinite(data.counts[0]))):
            raise InputError(f"counts must be finite and not negative: {listing(names)}")
        self._check_data(data)
        return data

    def _given(self, by_channel: Mapping[str, Any]) -> Data:
        counts = self.observed.counts.copy()
        for name, values in by_channel.items():
            if name not in self.channels:
                raise InputError(f"there is no channel {name!r}{suggest(name, self.channels)}")
            if self.hidden[self.channels[name]].any():
                raise InputError(f"channel {name!r} is blinded, so it takes only simulated data")
            if np.ma.is_masked(values):
                raise InputError(f"the data of channel {name!r} have masked entries; leave bins out with mask=")
            target = counts[0, self.channels[name]]
            try:
                if np.asarray(values).dtype == bool:
                    raise TypeError("booleans are no counts")
                target[:] = np.asarray(values, float).reshape(target.shape)
            except (TypeError, ValueError):
                raise InputError(f"the data of channel {name!r} must be {len(target)} numbers") from None
        return replace(self.observed, counts=counts, label="given counts")

    def constant(self, data: Data) -> Array:
        total: Array = self.terms.saturated(data.counts)[:, ~self.unfitted].sum(axis=1) + self.constraints.constant(
            data.auxiliary
        )
        return total

    def draw(self, x: Array, generators: Sequence[np.random.Generator], count: int) -> Data:
        means = np.concatenate(
            [self.expected_counts(x[k : k + self.batch_size]) for k in range(0, len(x), self.batch_size)]
        )
        parts = [means] * len(generators) if len(x) == 1 else np.split(means, len(generators))
        counts = np.concatenate(
            [self.terms.draw(rng, part, count) for rng, part in zip(generators, parts, strict=True)]
        )
        auxiliary = np.broadcast_to(self.observed.auxiliary, (len(counts), x.shape[1]))
        return Data(counts, auxiliary, "toys", simulated=True, layout=self.layout)

    def effective_events(self, expected: Data) -> float:
        """The size of the single bin in which the likelihood ratio would be as skewed."""
        base, other = np.maximum(self._rates(expected), 1e-20)
        weights = np.abs(np.log(other / base))
        if not weights.any():
            return np.inf
        weights /= weights.max()
        return float((base @ weights**2) ** 3 / (base @ weights**3) ** 2)

    @checked
    def twice_nll(self, values: Mapping[str, Any] | None = None, *, data: DataLike = None) -> float:
        """-2 ln L with all constants. Parameters that are not named keep their initial values."""
        chosen = self.data(data)
        if self.blinded.any() and not chosen.simulated:
            raise InputError(f"{self.source}: -2 ln L would reveal a blinded parameter; use Asimov data")
        model = self.for_data(chosen)
        with np.errstate(all="ignore"):
            return float(
                2 * (model.evaluate(self.parameters.vector(values)[None], chosen).value + model.constant(chosen))[0]
            )

    @checked
    def yields(self, values: Mapping[str, Any] | None = None) -> dict[str, Array]:
        """The expected counts of each channel."""
        counts = self.expected_counts(self.parameters.vector(values)[None])[0]
        return {name: counts[bins] for name, bins in self.channels.items()}

    def tables(self) -> Iterator[Table]:
        (channels,) = self.workspace.tables()
        choices = "".join(f"; {key}: {listing(names)}" for key, names in self.choices.items())
        title = f"Model of {self.source}: {self.workspace.extent()}; POI: {listing(self.pois) or 'none'}{choices}"
        yield replace(channels, title=title)
        yield from self.parameters.tables()

    def _compile(self) -> None:
        self.pattern = Pattern(self._joint_footprints(), self.parameters.size, 0, np.zeros(0, int))

    def _joint_footprints(self) -> list[Footprint]:
        """The dense blocks of the Hessian: of each joint constraint, and then of the parameters of all events."""
        blocks = [block.index for block in self.constraints.blocks] + [self.coupled] * bool(self.workspace.unbinned)
        return [Footprint(index[None]) for index in blocks]

    def _check_data(self, data: Data) -> None:
        """Refuse data that no parameters can describe."""

    def evaluate(self, x: Array, data: Data, softness: float = 0.0) -> Evaluation:
        return PriorEvaluation(self.constraints, self.pattern, x, data.auxiliary, softness)

    def expected_counts(self, x: Array) -> Array:
        return np.zeros((len(x), 0))

    def expected(self, x: Array) -> Data:
        return Data(self.expected_counts(x), self.constraints.expected(x), "Asimov", simulated=True, layout=self.layout)

    def coarse(self, data: Data) -> Data | None:
        return None

    def sweep_data(self, x: Array, data: Data, position: int, reach: float) -> Data | None:
        return data

    def _rates(self, expected: Data) -> Array:
        """[2, cells]: the Poisson means of two Asimov sets in the same cells."""
        rates: Array = expected.counts[:, ~(self.terms.gaussian | self.unfitted)]
        return rates

    @property
    def unfitted(self) -> Array:
        return np.zeros(self.bins, bool) if self.masked is None else self.masked

    def without_data(self) -> Self:
        other = self.masking(np.ones(self.bins, bool))
        other.skipped = frozenset(self.event_channels)
        return other
