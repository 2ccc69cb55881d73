"""Each type of HS3 function as a formula in the names of the file."""

import functools
import math
from collections.abc import Callable

import numpy as np

from templfit.base.errors import InputError, choose, shorten
from templfit.base.jsontext import Document
from templfit.expression import CONSTANTS, divides_integers, parse, quote, replace_names
from templfit.formats.hs3.contents import Analysis, Contents
from templfit.formats.hs3.entries import Slot, axis_edges, check_keys, inside, term, type_of
from templfit.formats.hs3.graph import Graph, Table, bin_volumes
from templfit.formats.hs3.integrals import integral
from templfit.formats.hs3.interpolation import NUMBER_SCHEMES, SHAPE_SCHEMES, Variation, interpolated, scheme_of

_CONSTANTS = CONSTANTS | {"PI": math.pi, "EULER": math.e, "TRUE": 1.0, "FALSE": 0.0}
# For each order of derivative, the weights of the values at -3 to 3 steps. The error falls at least as the 4th power.
_STENCILS = {
    1: (0, 1 / 12, -2 / 3, 0, 2 / 3, -1 / 12, 0),
    2: (0, -1 / 12, 4 / 3, -5 / 2, 4 / 3, -1 / 12, 0),
    3: (1 / 8, -1, 13 / 8, 0, -13 / 8, 1, -1 / 8),
}
_INTERPOLATION_KEYS = ("vars", "nom", "low", "high", "interpolationCodes")
_PROCESS_KEYS = (
    *("expression", "nominalValue", "otherFactorList"),
    *("thetaList", "logKappa", "asymmThetaList", "logAsymmKappa"),
)


class Functions:
    def __init__(self, contents: Contents, analysis: Analysis) -> None:
        self.contents = contents
        self.analysis = analysis
        self.graph = Graph(contents.functions, self._read)

    def _read(self, name: str) -> str | Table:
        entry = self.contents.functions[name]
        with inside(f"function {name!r}"):
            read, keys = _TYPES[choose("function type", type_of(entry), _TYPES)]
            check_keys(entry, ("name", "type", *keys))
            return read(self, entry)

    def expression(self, entry: Document) -> str:
        text = entry["expression"].replace("===", "==").replace("!==", "!=")
        formula = parse(text)
        if self.contents.from_root and divides_integers(formula):
            self.contents.warn(f"{shorten(text)!r} divides whole numbers, which ROOT rounds down and HS3 does not")
        return replace_names(text, self._constant_or_name)

    def _constant_or_name(self, name: str) -> str:
        is_defined = name in self.graph or name in self.analysis.values or name in self.analysis.ranges
        return repr(_CONSTANTS[name]) if name in _CONSTANTS and not is_defined else quote(name)

    def sum(self, entry: Document) -> str:
        return " + ".join(map(term, entry["summands"])) or "0"

    def product(self, entry: Document) -> str:
        return " * ".join(map(term, entry["factors"])) or "1"

    def polynomial(self, entry: Document) -> str:
        constant, *others = map(term, entry["coefficients"])
        powers = [f"{coefficient} * {term(entry['x'])}^{power}" for power, coefficient in enumerate(others, 1)]
        return " + ".join([constant, *powers])

    def weighted_sum(self, entry: Document) -> str:
        weights = all_weights(entry["coefficients"], len(entry["samples"]))
        return " + ".join(f"{weight} * {term(name)}" for weight, name in zip(weights, entry["samples"], strict=True))

    def histogram(self, entry: Document) -> Table:
        data = entry["data"]
        check_keys(data, ("axes", "contents", "errors", "name", "type"))
        return Table({axis["name"]: axis_edges(axis) for axis in data["axes"]}, list(map(term, data["contents"])))

    def step(self, entry: Document) -> Table:
        axes = {axis["name"]: axis for axis in entry.get("axes", [])}
        edges = {name: axis_edges(axes[name]) for name in entry["variables"]}
        shape = [len(along) - 1 for along in edges.values()]
        return Table(edges, list(map(term, last_axis_fastest(entry["parameters"], shape))))

    def bin_width(self, entry: Document) -> Table:
        edges = self.histogram(self.contents.entry("functions", entry["histogram"])).edges
        volumes = bin_volumes(edges)
        return Table(edges, list(map(term, 1 / volumes if entry["divideByBinWidth"] else volumes)))

    def interpolation(self, entry: Document) -> str:
        is_number = entry["type"] == "interpolation0d"
        # Without codes, ROOT's classes interpolate linearly.
        codes = entry.get("interpolationCodes", [0] * len(entry["vars"]))
        variations = [
            Variation(scheme_of(code, NUMBER_SCHEMES if is_number else SHAPE_SCHEMES), term(t), term(low), term(high))
            for code, t, low, high in zip(codes, entry["vars"], entry["low"], entry["high"], strict=True)
        ]
        total = interpolated(term(entry["nom"]), variations, functools.partial(self.graph.define, entry["name"]))
        return f"max({total}, 0)" if is_number or entry.get("positiveDefinite") else total

    def derivative(self, entry: Document) -> str:
        if entry.get("normalization"):
            raise InputError("a derivative with a 'normalization' is not supported")
        order = int(choose("order", str(entry["order"]), map(str, _STENCILS)))
        step = float(entry["eps"])
        parts = []
        for steps, weight in enumerate(_STENCILS[order], -3):
            if weight:
                moved = {entry["x"]: f"{quote(entry['x'])} + {term(steps * step)}"}
                parts.append(f"{term(weight)} * {self.graph.at(term(entry['function']), moved)}")
        return f"({' + '.join(parts)}) / {term(step**order)}"

    def integral(self, entry: Document) -> str:
        return self.integrated(entry["name"], term(entry["integrand"]), [{"name": name} for name in entry["variables"]])

    def integrated(self, owner: str, text: str, axes: list[Document]) -> str:
        for axis in axes:
            total = integral(self.graph, self.analysis, text, axis["name"], self.analysis.span(axis))
            text = self.graph.define(owner, total)
        return text

    def process_normalization(self, entry: Document) -> str:
        """Combine's rate of a process."""
        if entry.get("asymmThetaList") or entry.get("logAsymmKappa"):
            raise InputError("an 'asymmThetaList' is not supported; read the datacard instead")
        pairs = zip(entry.get("thetaList", []), entry.get("logKappa", []), strict=True)
        lognormals = [f"exp({term(theta)} * {term(log_kappa)})" for theta, log_kappa in pairs]
        return " * ".join([term(entry["nominalValue"]), *lognormals, *map(term, entry.get("otherFactorList", []))])

    def spline(self, entry: Document) -> str:
        """ROOT's cubic spline: its first piece, and from each inner knot on the change of the cubic term."""
        from scipy.interpolate import CubicSpline

        choose("interpolation", entry.get("interpolation", "poly3"), ["poly3"])
        knots = np.log(entry["x0"]) if entry.get("logx") else np.array(entry["x0"], float)
        values = np.log(entry["y0"]) if entry.get("logy") else np.array(entry["y0"], float)
        x = f"log({term(entry['x'])})" if entry.get("logx") else term(entry["x"])
        pieces = CubicSpline(knots, values).c
        text = "0"
        for coefficient in pieces[:, 0]:
            text = f"({text}) * ({x} - {term(knots[0])}) + {term(coefficient)}"
        for knot, change in zip(knots[1:-1], np.diff(pieces[0]), strict=True):
            text += f" + {term(change)} * max({x} - {term(knot)}, 0)^3"
        return f"exp({text})" if entry.get("logy") else text


def all_weights(coefficients: list[Slot], count: int) -> list[str]:
    """If one is missing, it is what the others leave of 1."""
    weights = list(map(term, coefficients))
    if len(weights) == count - 1:
        weights.append(f"({' - '.join(['1', *weights])})")
    if len(weights) != count:
        raise InputError(f"{count} parts need {count} or {count - 1} coefficients")
    return weights


def last_axis_fastest(names: list[str], shape: list[int]) -> list[str]:
    """ROOT lists per-bin parameters with the first axis fastest."""
    return list(np.reshape(names, shape[::-1]).T.ravel().tolist())


# type: (its reader, its keys)
_TYPES: dict[str, tuple[Callable[[Functions, Document], str | Table], tuple[str, ...]]] = {
    "generic_function": (Functions.expression, ("expression",)),
    "sum": (Functions.sum, ("summands",)),
    "product": (Functions.product, ("factors",)),
    "polynomial": (Functions.polynomial, ("x", "coefficients")),
    "weighted_sum": (Functions.weighted_sum, ("samples", "coefficients")),
    "histogram": (Functions.histogram, ("data",)),
    "step": (Functions.step, ("variables", "axes", "parameters")),
    "binwidth": (Functions.bin_width, ("histogram", "divideByBinWidth")),
    "interpolation0d": (Functions.interpolation, _INTERPOLATION_KEYS),
    "interpolation": (Functions.interpolation, (*_INTERPOLATION_KEYS, "positiveDefinite")),
    "derivative": (Functions.derivative, ("function", "x", "order", "eps", "normalization")),
    "integral": (Functions.integral, ("integrand", "variables")),
    "CMS::process_normalization": (Functions.process_normalization, _PROCESS_KEYS),
    "spline": (Functions.spline, ("x", "x0", "y0", "interpolation", "logx", "logy")),
}
