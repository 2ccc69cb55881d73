"""A process of text2workspace's as the sample that its column of the card gives."""

import math
import re
from typing import Literal

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError
from templfit.expression import quote
from templfit.formats.combine_defaults import FLOOR, RATIO_SUFFIX
from templfit.formats.drafts import ModifierList
from templfit.formats.roofit.combine.parameters import Parameters
from templfit.formats.roofit.combine.processes import YIELD_PREFIX, StoredProcess
from templfit.formats.roofit.stored.nodes import Constant, Node, Variable
from templfit.formats.roofit.stored.templates import StoredTemplate
from templfit.formats.roofit.translation.combine_functions import log_normals
from templfit.model.modifiers import Formula, HistoSys, NormFactor, NormSys
from templfit.model.modifiers.histosys import HistoSysData
from templfit.model.modifiers.normsys import NormSysData
from templfit.model.parts import rounded
from templfit.model.samples import Sample

_SLOPE = re.compile(r"1\+(-?\d+\.\d+)\*(?:@0|x\[0\])")  # the factor of a trG or a unif
_ROUNDING = 1e-12
_LARGEST_EXPONENT = 700  # A larger one overflows.

ShapeOnly = bool | Literal["single_precision"] | None


class SampleReader:
    """Each makes one sample."""

    def __init__(self, parameters: Parameters, process: StoredProcess) -> None:
        self._parameters = parameters
        self._choice = parameters.reading.choice
        self._name_of = parameters.name_of
        self._process = process
        self._modifiers = ModifierList(parameters.reading.model.modifier_names)
        self._rate = 1.0
        self._factors: list[Node] = []  # POIs, rateParams and the like
        self._norms: list[NormSys] = []
        self._add_yield(process.coefficient)

    def counted(self) -> Sample:
        """Its one number is the rate."""
        self._attach_scalings()
        return self._sample(np.array([self._rate]))

    def renormalised(self, template: StoredTemplate) -> Sample:
        """The template has the share of each bin, and the rate gives the yield. Combine's floor is on the density."""
        volume = math.prod(float(np.diff(along).mean()) for along in template.edges)
        self._attach_scalings()
        size = abs(self._rate) or 1.0
        nominal = size * template.nominal
        sides = size * template.sides
        keeps_sum = np.isclose(sides.sum(axis=2), nominal.sum(), rtol=_ROUNDING, atol=0).all(axis=1)
        self._attach_shapes(template, sides, [True if keeps else None for keeps in keeps_sum])
        return self._sample(nominal).replace(
            morphing="log" if template.is_logarithmic else None,
            floor=0.0 if template.is_logarithmic else FLOOR * volume * size,
            total=self._rate,
        )

    def in_events(self, template: StoredTemplate) -> Sample:
        """Of a channel with autoMCStats, where the template has the yield."""
        assert template.errors is not None
        self._attach_rate()
        self._attach_scalings()
        nominal = template.nominal
        is_single = _is_single(nominal) and _is_single(template.sides)
        sides = _single(template.sides) if is_single else template.sides
        with np.errstate(all="ignore"):
            rescaled = _single(sides * (nominal.sum() / sides.sum(axis=2, keepdims=True)))
        keeps_sum = (rescaled == sides).all(axis=(1, 2)) & is_single
        self._attach_shapes(template, sides, ["single_precision" if keeps else None for keeps in keeps_sum])
        return self._sample(nominal).replace(
            errors=tuple(np.abs(template.errors).tolist()),
            morphing="log" if template.is_logarithmic else None,
            floor=FLOOR,
            total=float(nominal.sum()) if template.is_logarithmic else None,
            single_precision=is_single or None,
        )

    def _sample(self, data: Array) -> Sample:
        signal = self._process.is_signal or None
        return Sample(
            name=self._process.name, signal=signal, data=tuple(data.tolist()), modifiers=tuple(self._modifiers)
        )

    def _add_yield(self, node: Node) -> None:
        is_product = node.root_class == "RooProduct" and not node.arguments("_compCSet")
        for factor in node.arguments("_compRSet") if is_product and node.name.startswith(YIELD_PREFIX) else [node]:
            self._add_process(factor)

    def _add_process(self, node: Node) -> None:
        """The physics model and the user have their own ProcessNormalizations, which stay named formulas."""
        if node.root_class != "ProcessNormalization" or not node.name.startswith(YIELD_PREFIX):
            self._add_factor(node)
            return
        self._rate *= node.members.number("nominalValue_")
        for parameter, down, up in log_normals(node):
            if not max(abs(down), abs(up)) < _LARGEST_EXPONENT:
                raise InputError(f"{node!r} has no finite factor for {parameter.name!r}")
            self._add_lnn(parameter, math.exp(down), math.exp(up))
        for factor in node.arguments("otherFactorList_"):
            self._add_factor(factor)

    def _add_factor(self, node: Node) -> None:
        if node.root_class == "AsymPow":
            down = node.argument("kappaLow_")
            up = node.argument("kappaHigh_")
            if isinstance(down, Constant) and isinstance(up, Constant):
                self._add_lnn(node.argument("theta_"), down.value, up.value)
                return
        is_combines = node.name.startswith(YIELD_PREFIX)
        if isinstance(node, Constant) or (
            is_combines and isinstance(node, Variable) and self._choice.is_constant(node)
        ):
            self._rate *= self._choice.value(node)
        elif is_combines and (match := _SLOPE.fullmatch(node.members.text("_formExpr", ""))) and len(node.servers) == 1:
            slope = float(match[1])
            factors = NormSysData(hi=1 + slope, lo=1 - slope)
            self._norms.append(NormSys(name=self._name_of(node.servers[0]), data=factors, interpolation="linear"))
        else:
            self._factors.append(node)

    def _add_lnn(self, parameter: Node, down: float, up: float) -> None:
        factors = NormSysData(hi=up, lo=down)
        self._norms.append(NormSys(name=self._name_of(parameter), data=factors, interpolation="smoothlog"))

    def _attach_rate(self) -> None:
        """Beside a template in events it is 1, or else one over the count of a gmN."""
        if self._rate == 1:
            return
        reading = self._parameters.reading
        count = round(1 / self._rate) if self._rate > _ROUNDING else 0
        for factor in self._factors:
            constraint = reading.constraints.of(factor.name)
            if constraint and constraint.kind == "poisson" and math.isclose(count * self._rate, 1):
                name = self._name_of(factor)
                ratio = f"{quote(name)} / {float(count)!r}"
                if reading.model.formulas.setdefault(name + RATIO_SUFFIX, ratio) == ratio:
                    self._modifiers.attach(NormFactor(name=name + RATIO_SUFFIX, data=None))
                    self._factors.remove(factor)
                    return
        self._modifiers.append(Formula(name="rate", data=repr(self._rate)))

    def _attach_scalings(self) -> None:
        for factor in self._factors:
            self._modifiers.attach(NormFactor(name=self._name_of(factor), data=None))
        for normsys in self._norms:
            self._modifiers.attach(normsys)

    def _attach_shapes(self, template: StoredTemplate, sides: Array, shape_only: list[ShapeOnly]) -> None:
        smoothing = None if template.smoothing == 1 else template.smoothing
        for node, (up, down), keeps_sum in zip(template.parameters, sides.tolist(), shape_only, strict=True):
            parameter, scale = _without_scale(node)
            histosys = HistoSys(
                name=self._name_of(parameter),
                data=HistoSysData(hi_data=tuple(up), lo_data=tuple(down)),
                scale=scale,
                smoothing=smoothing,
                shape_only=keeps_sum,
            )
            self._modifiers.attach(histosys)


def _without_scale(node: Node) -> tuple[Node, float | None]:
    """A value other than 1 on a shape line multiplies its parameter."""
    if node.root_class == "RooProduct" and not node.arguments("_compCSet"):
        match node.arguments("_compRSet"):
            case [Constant(value=scale), Variable() as parameter] if scale > 0:
                return parameter, scale
    return node, None


def _single(values: Array) -> Array:
    return rounded(values, single_precision=True)


def _is_single(values: Array) -> bool:
    """Whether they have 32 bits, but for the rounding of sums and differences."""
    return bool(np.abs(_single(values) - values).max(initial=0) <= _ROUNDING * np.abs(values).max(initial=0))
