"""HistFactory as ROOT builds it, which XML and HS3 share: its parameter names, gammas and settings."""

import itertools
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError
from templfit.formats.drafts import ModifierList, ModifierNames, SampleDraft, new_measurement
from templfit.model.channels import Axis, Channel, Observation
from templfit.model.declaration import TEMPLFIT_VERSION, Declaration
from templfit.model.measurements import Bounds, Constraint, Measurement, Setting
from templfit.model.modifiers import HistoSys, ShapeFactor, ShapeSys, StatError
from templfit.model.samples import Sample

# ROOT's default ranges.
ALPHA_REACH = 5.0  # sigmas to either side, for the parameter of a systematic
GAMMA_REACH = 5  # sigmas above 1, for a constrained per-bin factor
SHAPEFACTOR_TOP = 1000.0
LUMI_TOP = 10  # times the nominal luminosity
TOP_WITHOUT_ERROR = 10.0  # of a gamma that is fixed for want of an error
BETA_TOP = 10.0  # of a factor with a gamma constraint

ROOT_LUMI = "Lumi"


def gamma_names(stem: str, shape: Sequence[int]) -> list[str]:
    """ROOT's names for per-bin parameters, in the order of our bins."""
    return [f"gamma_{stem}_bin_{'_'.join(map(str, index))}" for index in itertools.product(*map(range, shape))]


class Component(NamedTuple):
    """Where one of ROOT's parameters is among ours."""

    name: str
    position: int


class Carrier(NamedTuple):
    """A sample that takes part in its channel's staterror."""

    sample: SampleDraft
    errors: Array  # absolute


@dataclass(frozen=True)
class _ShapeUse:
    sample: SampleDraft
    position: int  # among its modifiers
    widths: Array


@dataclass(frozen=True)
class _ChannelDraft:
    name: str
    samples: Sequence[SampleDraft]
    edges: Sequence[Array]
    floor: float | None

    def finished(self, floors: Mapping[SampleDraft, float | None]) -> Channel:
        axes = tuple(Axis(edges=tuple(along.tolist())) for along in self.edges)
        samples = tuple(_finished_sample(sample, floors) for sample in self.samples)
        return Channel(name=self.name, axes=axes, floor=self.floor, samples=samples)


class RootModel:
    """Collects a declaration. Parameters get pyhf's names, and can be found by ROOT's."""

    def __init__(self) -> None:
        self.formulas: dict[str, str] = {}
        self.modifier_names = ModifierNames(self.formulas)
        self.settings: dict[str, Setting] = {}  # each with its inits, bounds and fixed for every component
        self.components: dict[str, Component] = {}  # by ROOT's name
        self.floors: dict[SampleDraft, float | None] = {}  # of the samples for which the input states one, or none
        self._channels: list[Channel | _ChannelDraft] = []
        self._observations: list[Observation] = []
        self._shape_uses: dict[str, list[_ShapeUse]] = {}

    def declare(self, root_names: Sequence[str], setting: Setting) -> str:
        """Our name for a parameter or a set of gammas: the setting's, if that is free. The first declaration holds."""
        if root_names[0] in self.components:
            return self._declared_name(root_names, setting.name)
        numbered = (f"{setting.name}_{count}" for count in itertools.count(2))
        candidates = itertools.chain([setting.name, root_names[0]], numbered)
        name = next(name for name in candidates if name not in self.settings and name not in self.formulas)
        self.settings[name] = setting.replace(name=name, fixed=fixed_flags(setting))
        for position, root_name in enumerate(root_names):
            self.components[root_name] = Component(name, position)
        return name

    def _declared_name(self, root_names: Sequence[str], preferred: str) -> str:
        name = self.components[root_names[0]].name
        found = [self.components.get(root_name) for root_name in root_names]
        if found != [(name, position) for position in range(self.size(name))]:
            raise InputError(f"{preferred!r} is shared between unequal sets of bins")
        return name

    def systematic(self, root_name: str) -> str:
        """Declares the parameter of a normsys or histosys."""
        setting = Setting(
            name=root_name.removeprefix("alpha_"),
            inits=(0.0,),
            bounds=((-ALPHA_REACH, ALPHA_REACH),),
            open_below=True,
            open_above=True,
        )
        return self.declare([root_name], setting)

    def size(self, name: str) -> int:
        return len(self.settings[name].inits or ())

    def start(self, root_name: str) -> float:
        name, position = self.components[root_name]
        return (self.settings[name].inits or ())[position]

    def label(self, root_name: str) -> str:
        """What a formula or a measurement calls it."""
        name, position = self.components.get(root_name, (root_name, 0))
        is_per_bin = root_name.startswith("gamma_") and name != root_name
        return f"{name}[{position}]" if is_per_bin else name

    def change(self, name: str, **fields: object) -> None:
        """Gives some fields of a setting other values."""
        self.settings[name] = self.settings[name].replace(**fields)

    def set_starts(self, starts: Mapping[str, float]) -> None:
        """By ROOT's names. Give many at once, since each call copies their settings."""
        for name, root_names in self._by_parameter(starts).items():
            inits = list(self.settings[name].inits or ())
            for root_name in root_names:
                inits[self.components[root_name].position] = starts[root_name]
            self.change(name, inits=tuple(inits))

    def set_fixed(self, root_names: Iterable[str], fixed: bool = True) -> None:
        for name, members in self._by_parameter(root_names).items():
            flags = list(fixed_flags(self.settings[name]))
            for root_name in members:
                flags[self.components[root_name].position] = fixed
            self.change(name, fixed=tuple(flags))

    def _by_parameter(self, root_names: Iterable[str]) -> dict[str, list[str]]:
        grouped: dict[str, list[str]] = {}
        for root_name in root_names:
            grouped.setdefault(self.components[root_name].name, []).append(root_name)
        return grouped

    def state_bounds(self, name: str, ranges: Sequence[Bounds]) -> None:
        """Replaces default bounds by those that the input states for each component. None states nothing."""
        setting = self.settings[name]
        bounds = setting.bounds or ()
        lows, open_below = _stated_side([low for low, _ in bounds], [low for low, _ in ranges], setting.open_below)
        highs, open_above = _stated_side([top for _, top in bounds], [top for _, top in ranges], setting.open_above)
        self.change(name, bounds=tuple(zip(lows, highs, strict=True)), open_below=open_below, open_above=open_above)

    def new_sample(self, name: str, data: Sequence[float]) -> SampleDraft:
        return SampleDraft(name, data, ModifierList(self.modifier_names))

    def add_staterror(
        self,
        channel: str,
        carriers: Sequence[Carrier],
        root_names: Sequence[str],
        constraint: Constraint,
        threshold: float,
    ) -> None:
        """Bins whose relative error is below the threshold are fixed."""
        total = np.sum([carrier.sample.data for carrier in carriers], axis=0)
        error = np.sqrt(np.sum([carrier.errors**2 for carrier in carriers], axis=0))
        widths = np.divide(error, np.abs(total), out=np.zeros(len(total)), where=total != 0)
        name = self.declare(root_names, _gamma_setting(f"staterror_{channel}", widths, constraint, threshold))
        for carrier in carriers:
            carrier.sample.attach(StatError(name=name, data=tuple(np.abs(carrier.errors).tolist())))

    def add_shapesys(
        self, sample: SampleDraft, name: str, root_names: Sequence[str], widths: Array, constraint: Constraint
    ) -> None:
        """``widths`` are relative. It stays a constrained shapefactor unless it turns out that no other shares it."""
        sigmas = np.where(widths > 0, widths, 1.0)  # Any width will do for a fixed bin.
        setting = _gamma_setting(name, widths, constraint, threshold=0.0).replace(sigmas=tuple(sigmas.tolist()))
        name = self.declare(root_names, setting)
        self._shape_uses.setdefault(name, []).append(_ShapeUse(sample, len(sample.modifiers), widths))
        sample.attach(ShapeFactor(name=name, data=None))

    def add_shapefactor(
        self, sample: SampleDraft, name: str, root_names: Sequence[str], inits: Sequence[float], fixed: bool
    ) -> None:
        bounds = tuple((0.0, max(SHAPEFACTOR_TOP, init)) for init in inits)
        setting = Setting(name=name, inits=tuple(inits), bounds=bounds, fixed=fixed, open_above=True)
        sample.attach(ShapeFactor(name=self.declare(root_names, setting), data=None))

    def add_channel(
        self,
        name: str,
        samples: Sequence[SampleDraft],
        counts: Array,
        edges: Sequence[Array],
        floor: float | None = None,
    ) -> None:
        self._channels.append(_ChannelDraft(name, samples, edges, floor))
        self._observations.append(Observation(name=name, data=tuple(counts.tolist())))

    def add_finished_channel(self, channel: Channel, counts: Iterable[float]) -> None:
        """One that is not HistFactory's."""
        self._channels.append(channel)
        self._observations.append(Observation(name=channel.name, data=tuple(counts)))

    def measurement(self, name: str, pois: Sequence[str], in_pdfs: Collection[str] = ()) -> Measurement:
        """Call it once, after all channels. It has the parameters of modifiers and formulas, and those ``in_pdfs``."""
        for parameter, uses in self._shape_uses.items():
            if len(uses) == 1:
                self._make_shapesys(parameter, uses[0])
        used = self.modifier_names.used().union(in_pdfs)
        settings = [_with_fixed_shortened(setting) for setting in self.settings.values() if setting.name in used]
        return new_measurement(name, [self.label(poi) for poi in pois], settings)

    def _make_shapesys(self, name: str, use: _ShapeUse) -> None:
        nominal = np.array(use.sample.data)
        if (nominal[use.widths > 0] == 0).any():
            return  # An absolute error cannot hold the width of an empty bin.
        modifiers = use.sample.modifiers
        errors = use.widths * np.abs(nominal)
        modifiers[use.position] = ShapeSys(name=modifiers[use.position].name, data=tuple(errors.tolist()))
        self.change(name, sigmas=None)

    def declaration(self, measurements: Iterable[Measurement]) -> Declaration:
        channels = (item.finished(self.floors) if isinstance(item, _ChannelDraft) else item for item in self._channels)
        return Declaration(
            channels=tuple(channels),
            observations=tuple(self._observations),
            formulas=self.modifier_names.named_formulas(),
            measurements=tuple(measurements),
            version=TEMPLFIT_VERSION,
        )


def _finished_sample(draft: SampleDraft, floors: Mapping[SampleDraft, float | None]) -> Sample:
    """By default, ROOT keeps a morphed template from going below 0."""
    is_morphed = any(isinstance(modifier, HistoSys) for modifier in draft.modifiers)
    floor = floors.get(draft, 0.0 if is_morphed else None)
    return Sample(name=draft.name, data=tuple(draft.data), floor=floor, modifiers=tuple(draft.modifiers))


def _gamma_setting(name: str, widths: Array, constraint: Constraint, threshold: float) -> Setting:
    has_error = widths > 0
    tops = np.where(has_error, 1 + GAMMA_REACH * widths, TOP_WITHOUT_ERROR)
    return Setting(
        name=name,
        inits=(1.0,) * len(widths),
        bounds=tuple((0.0, top) for top in tops.tolist()),
        open_above=True,
        fixed=tuple((~has_error | (widths < threshold)).tolist()),
        constraint=constraint,
    )


def _stated_side(
    defaults: list[float | None], stated: list[float | None], is_open: bool | None
) -> tuple[list[float | None], bool | None]:
    """The lower or the upper bounds of the components, and whether they are still only defaults."""
    if all(end is None for end in stated):
        return defaults, is_open
    if is_open:  # A side is open for all components or for none, so those without a stated end lose theirs.
        return stated, None
    return [default if end is None else end for default, end in zip(defaults, stated, strict=True)], None


def fixed_flags(setting: Setting) -> tuple[bool, ...]:
    if isinstance(setting.fixed, tuple):
        return setting.fixed
    return (bool(setting.fixed),) * len(setting.inits or ())


def _with_fixed_shortened(setting: Setting) -> Setting:
    """With a flag for each component only if they differ."""
    flags = fixed_flags(setting)
    if not any(flags):
        return setting.replace(fixed=None)
    return setting.replace(fixed=True if all(flags) else flags)
