"""The declared model: a checked, frozen statement of a likelihood and its data."""

import hashlib
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Self, TypeVar

from immutabledict import immutabledict

from templfit.base.arguments import check_methods
from templfit.base.errors import Findings, InputError, choose, counted, listing, suggest
from templfit.base.jsontext import JsonObject
from templfit.base.memory import collection_paused
from templfit.base.tables import Displayed, Table, first_rows
from templfit.model import coding
from templfit.model.channels import Channel, Observation, check_channel
from templfit.model.declaration import Declaration
from templfit.model.declared import Declared
from templfit.model.declaring import declare
from templfit.model.effect_checks import check_effects
from templfit.model.events import UnbinnedChannel, event_faults
from templfit.model.extensions import version_of
from templfit.model.figures import Figures, check_figures
from templfit.model.measurements import Measurement, Setting
from templfit.model.modifiers.lumi import LUMI
from templfit.model.parts import check_unique
from templfit.model.pdfs.node import parts_first
from templfit.model.samples import Sample

MAX_BINS = 5_000_000
MAX_PARAMETERS = 10_000_000
_MOST_HINTS = 3  # Finding a near name is slow.


def measurement_index(document: object, name: str | None, source: str) -> int:
    """In JSON that is not checked yet: the position of the named measurement, or of the first."""
    listed = document.get("measurements") if isinstance(document, dict) else None
    names = [str(item.get("name")) for item in listed if isinstance(item, dict)] if isinstance(listed, list) else []
    return _position(names, name, source)


def _position(measurements: Sequence[str], name: str | None, source: str) -> int:
    if name is None:
        return 0
    if name not in measurements:
        hint = suggest(name, measurements)
        raise InputError(f"{source}: there is no measurement {name!r}, only {listing(measurements)}{hint}")
    return measurements.index(name)


@dataclass(frozen=True, eq=False, repr=False)
class DeclaredModel(Displayed):
    """A declaration that has passed every check, with one of its measurements chosen.

    Make one with ``from_json`` or ``from_parts``. What is derived from it has its class, and shares its samples.
    Only the public fronts turn it into a ``Workspace``, with ``Workspace.of``.
    """

    described_as = "a Workspace"  # in messages about a wrong argument

    declaration: Declaration
    source: str  # its name in messages
    chosen: Measurement
    declared: Declared
    warnings: tuple[str, ...]

    @classmethod
    def from_json(cls, document: object, source: str, measurement: str | None = None) -> Self:
        return cls._checked(coding.decode(document, source), source, measurement, {})

    @classmethod
    @collection_paused()
    def from_parts(
        cls,
        declaration: Declaration,
        source: str,
        measurement: str | None = None,
        parents: Sequence["DeclaredModel"] = (),
    ) -> Self:
        """Samples that come unchanged from one of ``parents`` are not checked again."""
        sound = _samples_by_identity(parents)
        return cls._checked(coding.validated(declaration, source, sound), source, measurement, sound)

    @classmethod
    def of(cls, other: "DeclaredModel") -> Self:
        """The same model as an instance of this class."""
        if isinstance(other, cls):
            return other
        return cls(other.declaration, other.source, other.chosen, other.declared, other.warnings)

    @classmethod
    def _checked(
        cls, declaration: Declaration, source: str, measurement: str | None, sound: Mapping[int, Sample]
    ) -> Self:
        findings = Findings(source)
        check_unique(declaration.measurements, "measurement", "", findings)
        names = [item.name for item in declaration.measurements]
        chosen = declaration.measurements[_position(names, measurement, source)]
        _check_channels(declaration, sound, findings)
        declared = declare(declaration, chosen.config, findings)
        check_effects(declaration.channels, declared, findings)
        _check_names(declaration, chosen, declared, findings)
        if declaration.figures is not None:
            check_figures(declaration.figures, declaration.channels, findings)
        findings.raise_faults()
        if measurement is None and len(names) > 1:
            findings.oddity("there are several measurements, and the first is used", repr(chosen.name))
        return cls(declaration, source, chosen, declared, findings.warnings())

    def derive(self, declaration: Declaration, source: str | None = None) -> Self:
        """A model for an edited declaration. It keeps the choice of measurement, if that is still there."""
        return self.from_parts(declaration, source or self.source, self._kept_measurement(declaration), [self])

    @collection_paused()
    def patched(self, patch: Callable[[JsonObject], object], source: str, measurement: str | None = None) -> Self:
        """A model for edited JSON. ``patch`` must not change its argument, but may share parts with it."""
        known = {id(encoded): sample for encoded, sample in coding.sample_pairs(self._json, self.declaration)}
        declaration = coding.decode(patch(self._json), source, known)
        measurement = measurement or self._kept_measurement(declaration)
        return self._checked(declaration, source, measurement, _samples_by_identity([self]))

    def with_measurement(self, name: str) -> Self:
        return self._checked(self.declaration, self.source, name, _samples_by_identity([self]))

    def with_warnings(self, notes: Sequence[str]) -> Self:
        """For its maker, to add warnings about what went into it."""
        return replace(self, warnings=(*self.warnings, *notes))

    def _kept_measurement(self, declaration: Declaration) -> str | None:
        is_kept = any(item.name == self.measurement for item in declaration.measurements)
        return self.measurement if is_kept else None

    @cached_property
    def _json(self) -> JsonObject:
        """Kept, since a patchset has many patches for one model."""
        return coding.encode(self.declaration)

    @property
    def channels(self) -> tuple[Channel, ...]:
        """The binned ones."""
        return self.declaration.channels

    @cached_property
    def channels_by_name(self) -> Mapping[str, Channel]:
        return immutabledict({channel.name: channel for channel in self.channels})

    @property
    def unbinned_channels(self) -> tuple[UnbinnedChannel, ...]:
        return self.declaration.unbinned

    @property
    def all_channels(self) -> tuple[Channel | UnbinnedChannel, ...]:
        return self.declaration.all_channels

    @cached_property
    def observations(self) -> Mapping[str, Observation]:
        """By the name of the channel."""
        return immutabledict({item.name: item for item in self.declaration.observations})

    @property
    def groups(self) -> Mapping[str, tuple[str, ...]]:
        return self.declaration.groups or immutabledict()

    @property
    def figures(self) -> Figures:
        return self.declaration.figures or Figures()

    @property
    def measurement(self) -> str:
        return self.chosen.name

    @property
    def parameter_settings(self) -> tuple[Setting, ...]:
        return self.chosen.config.parameters

    @property
    def pois(self) -> tuple[str, ...]:
        """The parameters of interest that the measurement names."""
        return self.chosen.config.pois

    def unused_settings(self) -> list[str]:
        return _unused_settings(self.chosen, self.declared)

    @collection_paused()
    def to_dict(self) -> JsonObject:
        """As JSON, marked as plain pyhf if it uses no extension."""
        for channel in self.all_channels:
            for use in channel.pdf_uses():
                if any(slot.holds_function for part in use.pdf.walk() for slot in part.slots()):
                    cause = "a Python function cannot go into a file; use a formula"
                    raise InputError(f"{self.source}: {use.place}: {cause}")
        marked = self.declaration.replace(version=version_of(self.declaration))
        return coding.to_json(marked)

    @collection_paused()
    def digest(self, algorithm: str = "sha256") -> str:
        """A hash of the JSON, equal to pyhf's."""
        choose("algorithm", algorithm, sorted(name for name in hashlib.algorithms_guaranteed if "shake" not in name))
        if algorithm not in self._digests:
            plain = coding.digestible(self.declaration)
            text = json.dumps(plain, sort_keys=True, ensure_ascii=False, check_circular=False)
            self._digests[algorithm] = hashlib.new(algorithm, text.encode()).hexdigest()
        return self._digests[algorithm]

    @cached_property
    def _digests(self) -> dict[str, str]:
        return {}

    def extent(self) -> str:
        parts = [counted(len(self.all_channels), "channel")]
        if self.channels:
            parts.append(counted(sum(channel.bins for channel in self.channels), "bin"))
        if self.unbinned_channels:
            parts.append(f"{len(self.unbinned_channels)} unbinned")
        return ", ".join(parts)

    def tables(self) -> Iterator[Table]:
        """Without the data, which may be blinded."""
        binned = ([item.name, item.bins, listing([sample.name for sample in item.samples])] for item in self.channels)
        unbinned = ([item.name, "unbinned", item.pdf.kind] for item in self.unbinned_channels)
        title = f"Workspace from {self.source}: {self.extent()}; POI: {listing(self.pois) or 'none'}"
        yield Table(title, ["channel", "bins", "samples"], first_rows(chain(binned, unbinned), len(self.all_channels)))


check_methods(DeclaredModel, ["digest", "to_dict"])

# For an edit, which gives back the class that it was given.
SomeModel = TypeVar("SomeModel", bound=DeclaredModel)


def _samples_by_identity(models: Sequence[DeclaredModel]) -> dict[int, Sample]:
    return {id(sample): sample for model in models for channel in model.channels for sample in channel.samples}


def _check_channels(declaration: Declaration, sound: Mapping[int, Sample], findings: Findings) -> None:
    if not declaration.all_channels:
        findings.fault("channels", "the list is empty")
    if sum(channel.bins for channel in declaration.channels) > MAX_BINS:
        findings.fault("", f"more bins than the limit of {MAX_BINS:,}")
        findings.raise_faults()
    check_unique(declaration.all_channels, "channel", "", findings)
    for unbinned in declaration.unbinned:
        for cause in event_faults(unbinned):
            findings.fault(f"channel {unbinned.name!r}", cause)
    if declaration.pdfs:
        used = set(parts_first(use.pdf for channel in declaration.all_channels for use in channel.pdf_uses()))
        for pdf in declaration.pdfs:
            if pdf not in used:
                findings.oddity("a listed pdf is part of no channel and is not used", repr(pdf.name))

    check_unique(declaration.observations, "observation", "", findings)
    observations = {item.name: item for item in declaration.observations}
    channel_names = {channel.name for channel in declaration.channels}
    unmatched = [name for name in observations if name not in channel_names]
    for name in unmatched:
        findings.oddity("an observation matches no channel and is not used", repr(name))
    for channel in declaration.channels:
        if channel.name not in observations:
            cause = f"there is no observation of this name{suggest(channel.name, unmatched)}"
            findings.fault(f"channel {channel.name!r}", cause)
        check_channel(channel, observations.get(channel.name), sound, findings)


def _unused_settings(measurement: Measurement, declared: Declared) -> list[str]:
    return [setting.name for setting in measurement.config.parameters if setting.name not in declared.sets]


def _check_names(declaration: Declaration, measurement: Measurement, declared: Declared, findings: Findings) -> None:
    sets = declared.sets
    if sum(item.size for item in sets.values()) > MAX_PARAMETERS:
        findings.fault("", f"more parameters than the limit of {MAX_PARAMETERS:,}")
    # Published workspaces keep a lumi setting without the modifier, and the POI's without the signal.
    expected = (LUMI, *measurement.config.pois)
    unused = [name for name in _unused_settings(measurement, declared) if name not in expected]
    for count, name in enumerate(unused):
        hint = suggest(name, sets) if count < _MOST_HINTS else ""
        findings.oddity("a setting matches no parameter and is not used", f"{name!r}{hint}")
    for group, members in (declaration.groups or {}).items():
        for name in members:
            if name not in sets:
                findings.fault(f"group {group!r}", f"there is no parameter {name!r}{suggest(name, sets)}")
