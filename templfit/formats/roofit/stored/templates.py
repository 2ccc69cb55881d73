"""The morphed histograms that Combine's classes store as arrays."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError
from templfit.formats.roofit.stored.nodes import Node
from templfit.formats.rootobjects.record import DamageError, RootObject

_UNSHIFTED = -1  # in CMSHistSum, where a process has no variation of a parameter
_LOGARITHMIC = 1  # as a vtype_


@dataclass(frozen=True, eq=False)
class StoredTemplate:
    """The arrays hold densities, with the last axis fastest."""

    observables: Sequence[Node]
    edges: Sequence[Array]
    nominal: Array
    parameters: Sequence[Node]
    sides: Array  # [parameters, 2, bins], up before down
    smoothing: float
    is_logarithmic: bool
    errors: Array | None = None

    def __post_init__(self) -> None:
        bins = math.prod(len(along) - 1 for along in self.edges)
        has_errors_of_bins = self.errors is None or len(self.errors) == bins
        if len(self.nominal) != bins or self.sides.shape != (len(self.parameters), 2, bins) or not has_errors_of_bins:
            raise DamageError("its templates do not fit its bins and parameters")
        if not (np.isfinite(self.nominal).all() and np.isfinite(self.sides).all() and self.smoothing > 0):
            raise InputError("its templates are not finite, or are smoothed over no range")

    def times(self, factors: Array) -> Self:
        """With a factor for each bin."""
        errors = None if self.errors is None else self.errors * factors
        return replace(self, nominal=self.nominal * factors, sides=self.sides * factors, errors=errors)

    def first_bins(self, count: int) -> Self:
        """Of one axis, without errors."""
        edges = [self.edges[0][: count + 1]]
        return replace(self, edges=edges, nominal=self.nominal[:count], sides=self.sides[:, :, :count], errors=None)


def of_pdf(node: Node) -> StoredTemplate:
    """A FastVerticalInterpHistPdf2 or FastVerticalInterpHistPdf2D2."""
    members = node.members
    histogram = members.part("_cacheNominal")
    is_logarithmic = members.integer("_smoothAlgo") < 0
    nominal = np.exp(_active(members.part("_cacheNominalLog"))) if is_logarithmic else _active(histogram)
    shifts = [(morph.part("sum"), morph.part("diff")) for morph in members.parts("_morphs")]
    if histogram.has("binEdgesX_"):
        observables = [node.argument("_x"), node.argument("_y")]
        edges = [histogram.array("binEdgesX_"), histogram.array("binEdgesY_")]
    else:
        observables = [node.argument("_x")]
        edges = [histogram.array("binEdges_")[: len(nominal) + 1]]
    return StoredTemplate(
        observables=observables,
        edges=edges,
        nominal=nominal,
        parameters=node.arguments("_coefList"),
        sides=_from_shifts(nominal, _table(shifts, len(nominal)), is_logarithmic),
        smoothing=members.number("_smoothRegion"),
        is_logarithmic=is_logarithmic,
    )


def of_function(node: Node) -> StoredTemplate:
    """A CMSHistFunc."""
    members = node.members
    _refuse_lists(node, "hmorphs_", "external_morph_")
    if members.flag("rebin_", False):
        raise InputError("it is rebinned (rebin_), which is not supported")
    storage = members.parts("storage_")
    if len(storage) % 2 != 1:
        raise DamageError("it does not have a nominal template and pairs")
    nominal = _active(storage[0])
    bins = len(nominal)
    return StoredTemplate(
        observables=[node.argument("x_")],
        edges=[members.part("cache_").array("binEdges_")[: bins + 1]],
        nominal=nominal,
        parameters=node.arguments("vmorphs_"),
        sides=_table(list(zip(storage[2::2], storage[1::2], strict=True)), bins),
        smoothing=members.number("vsmooth_par_"),
        is_logarithmic=members.integer("vtype_") == _LOGARITHMIC,
        errors=members.part("binerrors_").array("values_")[:bins],
    )


def of_sum(node: Node) -> list[StoredTemplate]:
    """Each process of a CMSHistSum."""
    members = node.members
    _refuse_lists(node, "external_morphs_")
    storage = members.parts("storage_")
    parameters = node.arguments("morphpars_")
    nominals = members.array("process_fields_")
    places = members.array("vmorph_fields_")
    errors = members.parts("binerrors_")
    types = members.array("vtype_")
    smoothings = members.array("vsmooth_par_")
    are_alike = len(nominals) == len(errors) == len(types) == len(smoothings) > 0
    are_stored = ((nominals >= 0) & (nominals < len(storage))).all() and (places < len(storage) - 1).all()
    if not (are_alike and are_stored and len(places) == len(nominals) * len(parameters)):
        raise DamageError(f"the tables of {node!r} do not fit together")

    templates = []
    for process, row in enumerate(places.reshape(len(nominals), len(parameters))):
        nominal = _active(storage[nominals[process]])
        bins = len(nominal)
        used = np.flatnonzero(row > _UNSHIFTED)
        shifts = _table([(storage[place], storage[place + 1]) for place in row[used]], bins)
        is_logarithmic = bool(types[process] == _LOGARITHMIC)
        template = StoredTemplate(
            observables=[node.argument("x_")],
            edges=[members.part("cache_").array("binEdges_")[: bins + 1]],
            nominal=nominal,
            parameters=[parameters[position] for position in used],
            sides=_from_shifts(nominal, shifts, is_logarithmic),
            smoothing=float(smoothings[process]),
            is_logarithmic=is_logarithmic,
            errors=errors[process].array("values_")[:bins],
        )
        templates.append(template)
    return templates


def _refuse_lists(node: Node, *members: str) -> None:
    for member in members:
        if listed := node.arguments(member):
            raise InputError(f"it is morphed by {listed[0]!r} ({member}), which is not supported")


def _active(template: RootObject) -> Array:
    """The values of a FastTemplate, without its padding."""
    values = template.array("values_")
    return values[: template.integer("size_", len(values))]


def _table(pairs: Sequence[tuple[RootObject, RootObject]], bins: int) -> Array:
    """[pairs, 2, bins]"""
    rows = [template.array("values_")[:bins] for pair in pairs for template in pair]
    if any(len(row) != bins for row in rows):
        raise DamageError("a variation has fewer bins than its nominal template")
    return np.reshape(rows, (len(pairs), 2, bins))


def _from_shifts(nominal: Array, shifts: Array, is_logarithmic: bool) -> Array:
    """``shifts`` has the sum and the difference of the shifts up and down."""
    total, difference = shifts.transpose(1, 0, 2)
    sides = np.stack([total + difference, total - difference], axis=1) / 2
    with np.errstate(over="ignore", invalid="ignore"):
        return np.asarray(nominal * np.exp(sides) if is_logarithmic else nominal + sides)
