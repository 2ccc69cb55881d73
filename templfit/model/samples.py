"""One sample of a channel: its template or pdf, and its modifiers."""

from collections import Counter
from functools import cached_property
from typing import Annotated, Literal

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import Findings, InputError
from templfit.model.effects import Effect, NormVariations, ShapeVariations
from templfit.model.modifiers import HistoSys, Morph, NormSys
from templfit.model.modifiers.histosys import shape_variations
from templfit.model.modifiers.modifier import Kind, Modifier, Template
from templfit.model.modifiers.normsys import norm_variations
from templfit.model.parts import MAX_MAGNITUDE, NOT_EMPTY, Name, NotNegative, Number, Numbers, Part, rounded
from templfit.model.pdfs.node import PdfNode

SampleKey = tuple[str, str]  # the names of a channel and of one of its samples

_VARIATIONS = frozenset({NormSys, HistoSys})
_TEMPLATE_KEYS = ("errors", "floor", "morphing", "total")


class Sample(Part, frozen=True, kw_only=True, dict=True):
    """The data are the yield of each bin or, with a pdf, one yield that the pdf shares out."""

    name: Name
    label: str | None = None
    group: str | None = None
    signal: bool | None = None
    pdf: PdfNode | None = None
    at_centres: bool | None = None  # The pdf is taken at the centre of each bin, and not integrated over it.
    data: Numbers
    errors: Annotated[tuple[NotNegative, ...], NOT_EMPTY] | None = None  # statistical, of the nominal template
    morphing: Literal["linear", "log"] | None = None
    floor: NotNegative | None = None  # The morphed template is raised to at least this.
    total: Number | None = None  # The morphed and floored template is scaled to this sum.
    single_precision: bool | None = None  # Round the nominal and histosys templates to 32 bits, as Combine does.
    modifiers: tuple[Modifier, ...]

    @cached_property
    def nominal(self) -> Array:
        return rounded(self.data, bool(self.single_precision))

    @property
    def floored(self) -> Array:
        return self.nominal if self.floor is None else np.maximum(self.nominal, self.floor)

    def template(self, bins: int) -> Template:
        """Until the model is compiled, the bins share the yield of a pdf evenly."""
        nominal = self.nominal if self.pdf is None else np.full(bins, self.nominal[0] / bins)
        return Template(nominal, bool(self.single_precision))

    def of_kind(self, kind: type[Kind]) -> list[Kind]:
        return [modifier for modifier in self.modifiers if type(modifier) is kind]

    # Nearly all modifiers of a large model are a normsys or a histosys, so these two are handled as arrays.

    @cached_property
    def norms(self) -> NormVariations:
        """In the order of ``of_kind(NormSys)``."""
        return norm_variations(self.of_kind(NormSys))

    @cached_property
    def shapes(self) -> ShapeVariations:
        """In the order of ``of_kind(HistoSys)``."""
        return shape_variations(self.of_kind(HistoSys), self.template(len(self.data)))

    @cached_property
    def others(self) -> tuple[Modifier, ...]:
        """The modifiers that are in neither ``norms`` nor ``shapes``."""
        return tuple([modifier for modifier in self.modifiers if type(modifier) not in _VARIATIONS])

    def effects(self, bins: int) -> list[Effect]:
        template = self.template(bins)
        return [self.norms, self.shapes, *(modifier.effect(template) for modifier in self.others)]

    def variations(self) -> tuple[list[str], Array]:
        """The names, those of ``shapes`` first, and [names, up and down, bins] of the normsys and histosys together."""
        rows = {name: row for row, name in enumerate(dict.fromkeys([*self.shapes.names, *self.norms.names]))}
        sides = np.tile(self.nominal, (len(rows), 2, 1))
        if self.shapes.names:
            sides[: len(self.shapes.names)] = np.stack([self.shapes.hi, self.shapes.lo], axis=1)
        sides[[rows[name] for name in self.norms.names]] *= np.stack([self.norms.hi, self.norms.lo], axis=1)[:, :, None]
        return list(rows), sides


def check_sample(sample: Sample, bins: int, place: str, findings: Findings) -> bool:
    """Whether all its modifiers can act on it."""
    are_usable = _check_modifiers(sample, sample.template(bins), place, findings)
    if not are_usable or _repeats_a_name(sample):
        _check_repeats(sample, place, findings)
    if not are_usable:
        return False
    norms = sample.norms
    shapes = sample.shapes
    numbers = np.concatenate([sample.nominal, norms.hi, norms.lo, shapes.hi, shapes.lo], axis=None)
    if not np.abs(numbers).max() <= MAX_MAGNITUDE:
        findings.fault(place, f"a yield or factor is above the limit of {MAX_MAGNITUDE:g}")
    if sample.errors and len(sample.errors) != bins:
        findings.fault(place, f"errors has {len(sample.errors)} bins but the sample has {bins}")
    if sample.total is not None and sample.floored.sum() == 0:
        findings.fault(place, "a template that sums to 0 cannot be scaled to a total")
    most_morphs = 0 if sample.morphing == "log" else 1
    if sum(isinstance(modifier, Morph) for modifier in sample.others) > most_morphs:
        findings.fault(place, "a sample takes one morph modifier, and only with linear morphing")
    return True


def _repeats_a_name(sample: Sample) -> bool:
    """Most samples do not, and this is far quicker than counting by kind."""
    other_names = {modifier.name for modifier in sample.others}
    return len(set(sample.norms.names)) + len(set(sample.shapes.names)) + len(other_names) < len(sample.modifiers)


def _check_repeats(sample: Sample, place: str, findings: Findings) -> None:
    for (kind, name), count in Counter((modifier.kind, modifier.name) for modifier in sample.modifiers).items():
        if count > 1:
            findings.fault(place, f"the {kind} modifier {name!r} is listed {count} times")


def _check_modifiers(sample: Sample, template: Template, place: str, findings: Findings) -> bool:
    """Whether all can act on the sample."""
    all_usable = True
    for modifier in sample.modifiers:
        try:
            if oddity := modifier.check(template):
                findings.oddity(oddity, f"{place}, modifier {modifier.name!r}")
        except InputError as error:
            findings.fault(f"{place}, modifier {modifier.name!r}", str(error))
            all_usable = False
    return all_usable


def needing_template(sample: Sample) -> list[str]:
    """Its keys and kinds of modifier that have no meaning for a pdf."""
    keys = [key for key in sample.stated_keys() if key in _TEMPLATE_KEYS]
    return keys + [modifier.kind for modifier in sample.modifiers if modifier.needs_template]
