"""The values, ranges and constant flags that the flags give a model, in the order in which Combine sets them."""

import math
from collections.abc import Iterable, Sequence

from templfit.base.errors import InputError, announce, choose, located, suggest
from templfit.cli.cms.names import constrained, expand, groups_of
from templfit.cli.cms.options import Common
from templfit.cli.cms.values import Assignment
from templfit.edit.configure import Changes, with_changes
from templfit.formats.packed_workspace import MASS, PackedWorkspace
from templfit.workspace.workspace import Workspace

SIGNAL = "r"  # --expectSignal knows only this POI.
_ALL_CONSTRAINED = "allConstrainedNuisances"
_ANY_INDEX = -1  # Combine's manual sets this for an envelope.


def configured(packed: PackedWorkspace, options: Common, floats_poi: bool) -> Workspace:
    """With ``floats_poi``, the first POI is free even if it is among the frozen."""
    state = _State(packed)
    state.values[MASS] = options.mass
    state.bound_first_poi(options.r_min, options.r_max)
    state.restore(packed.restoring(options.snapshot))
    if options.overrides_snapshot_mass:
        state.values[MASS] = options.mass
    for name, low, high in options.new_ranges:
        state.bounds |= dict.fromkeys(expand([name], state.components, "--setParameterRanges"), (low, high))
    state.assign(options.new_values, "--setParameters")
    state.redefine(options.new_pois)
    state.release([*options.floated, "all"] if options.floats_all else options.floated)
    state.freeze(options.frozen)
    state.freeze_groups(options.frozen_groups)
    if floats_poi:
        state.fixed[state.pois[0]] = False
    if options.toys:
        state.expect_signal(options)
    return state.applied()


def assigned(packed: PackedWorkspace, assignments: Sequence[Assignment], flag: str) -> Workspace:
    state = _State(packed)
    state.assign(assignments, flag)
    return state.applied()


class _State:
    def __init__(self, packed: PackedWorkspace) -> None:
        self.workspace = Workspace.of(packed.workspace)
        self.components = self.workspace.declared.components
        self.pois = [name for name in self.workspace.pois if name in self.components]
        self.nuisances = constrained(self.workspace)
        self.values: dict[str, float] = {}
        self.fixed: dict[str, bool] = {}
        self.bounds: dict[str, tuple[float, float]] = {}
        self.masked: dict[str, bool] = {}
        self.measured: dict[str, float] = {}
        self.unconstrained: list[str] = []
        self._masks: dict[str, list[str]] = {}  # the channels of each switch
        for channel, switch in packed.switches.items():
            self._masks.setdefault(switch, []).append(channel)

    def applied(self) -> Workspace:
        changes = Changes(
            self.values, self.fixed, self.bounds, self.unconstrained, self.pois, self.masked, self.measured
        )
        return with_changes(self.workspace, changes)

    def bound_first_poi(self, low: float | None, high: float | None) -> None:
        if (low is None and high is None) or not self.pois:
            return
        poi = self.pois[0]
        item, index = self.components[poi]
        low = item.low[index] if low is None else low
        high = item.high[index] if high is None else high
        if low > high:
            raise InputError(f"--rMin and --rMax leave {poi} the range [{low:g}, {high:g}], which is empty")
        self.bounds[poi] = (low, high)
        if math.isfinite(high - low):
            self.values[poi] = (low + high) / 2

    def restore(self, snapshot: Changes) -> None:
        self.values |= snapshot.values
        self.fixed |= snapshot.fixed
        self.masked |= snapshot.masked
        self.measured |= snapshot.measured

    def assign(self, assignments: Iterable[Assignment], flag: str) -> None:
        with_term = (name for name, (item, _) in self.components.items() if item.constraint != "none")
        global_observables = {f"{name}_In": name for name in with_term}
        known = {*self._masks, *global_observables, *self.components}
        for pattern, value in assignments:
            for name in expand([pattern], known, flag):
                if name in self.components:
                    self._set(name, value, flag)
                elif name in global_observables:
                    self.measured[global_observables[name]] = value
                self.masked |= dict.fromkeys(self._masks.get(name, ()), value != 0)

    def _set(self, name: str, value: float, flag: str) -> None:
        item, index = self.components[name]
        low, high = self.bounds.get(name, item.limits(index))
        if low <= value <= high:
            self.values[name] = value
        elif item.penalties and value == _ANY_INDEX:
            announce([f"{flag}: {name} = {_ANY_INDEX} chooses no pdf, so the index keeps its value"])
        else:
            raise InputError(f"{flag}: {name} = {value:g} is outside its range [{low:g}, {high:g}]")

    def redefine(self, pois: Sequence[str]) -> None:
        for name in pois:
            if name not in self.components:
                raise InputError(
                    f"--redefineSignalPOIs: there is no parameter {name!r}{suggest(name, self.components)}"
                )
        self.pois = list(dict.fromkeys(pois)) or self.pois
        if not self.pois:
            raise InputError(f"{self.workspace.source}: no process depends on a parameter of interest")
        self.unconstrained = [name for name in self.nuisances if name in pois]
        self.nuisances = [name for name in self.nuisances if name not in self.pois]
        self.fixed |= dict.fromkeys(self.pois, False)

    def release(self, words: Sequence[str]) -> None:
        self.fixed |= dict.fromkeys(self._chosen(words, "all", "--floatParameters"), False)

    def freeze(self, words: Sequence[str]) -> None:
        # Combine gives every model a mass, and masks are constants anyway.
        words = [word for word in words if word in self.components or word not in (MASS, *self._masks)]
        self.fixed |= dict.fromkeys(self._chosen(words, _ALL_CONSTRAINED, "--freezeParameters"), True)

    def _chosen(self, words: Sequence[str], for_all: str, flag: str) -> list[str]:
        named = expand([word for word in words if word != for_all], self.components, flag, self.nuisances)
        return named + self.nuisances if for_all in words else named

    def freeze_groups(self, words: Sequence[str]) -> None:
        groups = groups_of(self.workspace)
        for word in words:
            with located("--freezeNuisanceGroups"):
                members = set(groups[choose("group", word.removeprefix("^"), groups)])
            chosen = [name for name in self.nuisances if name not in members] if word.startswith("^") else members
            self.fixed |= dict.fromkeys(sorted(chosen), True)

    def expect_signal(self, options: Common) -> None:
        if SIGNAL not in self.pois:
            if options.expected_signal is not None:
                announce([f"--expectSignal has no effect, since no POI is named {SIGNAL}; use --setParameters"])
        elif options.expected_signal is not None:
            self._set(SIGNAL, options.expected_signal, "--expectSignal")
        elif options.snapshot is None and all(name != SIGNAL for name, _ in options.new_values):
            self.values[SIGNAL] = 0.0
