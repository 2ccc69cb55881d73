"""The constraints of a workspace while they wait. Nearly all are plain, and need none of the code of pdfs."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from templfit.formats.roofit.stored.choice import Choice
from templfit.formats.roofit.stored.nodes import Constant, Node, Variable, reached_from
from templfit.model.measurements import Bounds, Setting

_GAUSSIANS = ("RooGaussian", "SimpleGaussianConstraint")
_UNCUT_SIGMAS = 8  # A range that ends this far from a measured value changes -2 ln L by under 1e-6 at a pull of 3.
_POISSONS = ("RooPoisson", "SimplePoissonConstraint")
_UNCUT_DEVIATIONS = 12  # of a count, since the long tail of its distribution moves with the mean


@dataclass(frozen=True)
class PlainConstraint:
    """A Gaussian or a gamma pdf of a variable, or a Poisson pdf whose mean is a multiple of it."""

    pdf: Node
    parameter: Variable
    kind: Literal["gaussian", "poisson", "gamma"]
    measured: float
    scale: float  # the Gaussian's sigma, the factor in the Poisson's mean, or the gamma pdf's rate
    cut: Bounds | None = None  # the range of a Gaussian's global observable, within which RooFit normalises it

    def applied_to(self, setting: Setting, is_cut: bool = True) -> Setting:
        if self.cut and is_cut:
            setting = setting.replace(auxdata_bounds=(self.cut,))
        scale = {"sigmas" if self.kind == "gaussian" else "factors": (self.scale,)}
        return setting.replace(constraint=self.kind, auxdata=(self.measured,), **scale)


class WaitingConstraints:
    def __init__(self, choice: Choice, pdfs: Iterable[Node]) -> None:
        self._choice = choice
        self._waiting: dict[Node, None] = {}
        self._settled: set[Node] = set()
        self._plain: dict[str, list[PlainConstraint]] = {}
        self.add(pdfs)

    def __iter__(self) -> Iterator[Node]:
        return iter(list(self._waiting))

    def add(self, pdfs: Iterable[Node]) -> None:
        for pdf in pdfs:
            if pdf not in self._waiting and pdf not in self._settled:
                self._waiting[pdf] = None
                for plain in self.readings(pdf):
                    self._plain.setdefault(plain.parameter.name, []).append(plain)

    def of(self, root_name: str) -> PlainConstraint | None:
        """The first plain constraint of a variable, also of a fixed one, whether or not it is settled."""
        return next(iter(self._plain.get(root_name, ())), None)

    def settle(self, pdf: Node) -> None:
        """For one that a reader has put into the model itself."""
        self._waiting.pop(pdf, None)
        self._settled.add(pdf)

    def readings(self, pdf: Node) -> list[PlainConstraint]:
        """A Gaussian of two fixed variables has two."""
        if pdf.root_class in _GAUSSIANS:
            return self._gaussians(pdf)
        if pdf.root_class == "RooGamma":
            return self._gammas(pdf)
        return self._poissons(pdf) if pdf.root_class in _POISSONS else []

    def is_cut(self, plain: PlainConstraint) -> bool:
        """Whether it is a Poisson or gamma pdf whose integral over the range of its global observable is not 1."""
        if plain.kind == "gaussian":
            return False
        measured = reached_from([plain.pdf.argument("x" if plain.kind == "poisson" else "gamma")]).values()
        spans = [node.range for node in measured if isinstance(node, Variable) and not self._may_be_parameter(node)]
        if len(spans) != 1 or not 0 < spans[0][1] - spans[0][0] < math.inf:
            return False
        return plain.kind == "gamma" or not holds_count(spans[0], plain.measured)

    def _gaussians(self, pdf: Node) -> list[PlainConstraint]:
        x, mean, sigma = map(pdf.argument, ("x", "mean", "sigma"))
        width = self._number(sigma)
        return [
            PlainConstraint(pdf, parameter, "gaussian", measured, abs(width), self._cut(pdf, other, abs(width)))
            for parameter, other in ((x, mean), (mean, x))
            if isinstance(parameter, Variable) and self._may_be_parameter(parameter)
            if width and (measured := self._number(other)) is not None
        ]

    def _cut(self, pdf: Node, observable: Node, width: float) -> Bounds | None:
        """None if it is too far to matter. Combine's classes cut none."""
        if pdf.root_class != "RooGaussian" or self._choice.pdf.root_class == "RooSimultaneousOpt":
            return None
        if not isinstance(observable, Variable) or observable.name not in self._choice.global_observables:
            return None
        low, high = observable.range
        measured = self._choice.value(observable)
        if low == high or not 0 <= min(measured - low, high - measured) < _UNCUT_SIGMAS * width:
            return None
        return tuple(end if math.isfinite(end) else None for end in (low, high))

    def _poissons(self, pdf: Node) -> list[PlainConstraint]:
        count = self._number(pdf.argument("x"))
        if count is None:
            return []
        if not pdf.members.flag("_noRounding", False):
            count = float(math.floor(count))
        mean = pdf.argument("mean")
        is_product = mean.root_class == "RooProduct" and not mean.arguments("_compCSet")
        factors = mean.arguments("_compRSet") if is_product else [mean]
        found = []
        for position, parameter in enumerate(factors):
            others = [self._number(factor) for factor in (*factors[:position], *factors[position + 1 :])]
            if isinstance(parameter, Variable) and self._may_be_parameter(parameter) and None not in others:
                scale = math.prod((other for other in others if other is not None), start=1.0)
                found.append(PlainConstraint(pdf, parameter, "poisson", count, scale))
        return found

    def _gammas(self, pdf: Node) -> list[PlainConstraint]:
        """Its shape is a count plus 1."""
        parameter, shape, scale, offset = map(pdf.argument, ("x", "gamma", "beta", "mu"))
        summands = shape.arguments("_set") if shape.root_class == "RooAddition" else [shape]
        numbers = [number for number in map(self._number, summands) if number is not None]
        size = self._number(scale)
        if len(numbers) < len(summands) or not size or self._number(offset) != 0:
            return []
        if not isinstance(parameter, Variable) or not self._may_be_parameter(parameter):
            return []
        return [PlainConstraint(pdf, parameter, "gamma", sum(numbers) - 1, 1 / size)]

    def _may_be_parameter(self, node: Variable) -> bool:
        return node.name not in self._choice.global_observables

    def _number(self, node: Node) -> float | None:
        is_fixed = isinstance(node, Variable | Constant) and self._choice.is_constant(node)
        return self._choice.value(node) if is_fixed else None


def holds_count(span: tuple[float, float], count: float) -> bool:
    """Whether a range holds all of a Poisson distribution whose mean is anywhere near this count."""
    low, high = span
    reach = _UNCUT_DEVIATIONS * math.sqrt(max(count, 0) + 1)
    lowest = max(math.sqrt(max(count, 0)) - _UNCUT_DEVIATIONS / 2, 0) ** 2  # The root of a count deviates by 1/2.
    return low <= lowest and high >= count + reach
