"""The analytic distributions of an HS3 file and their data, as channels."""

import math
import re
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError, choose, located
from templfit.base.jsontext import Document
from templfit.expression import parse, quote, replace_names
from templfit.formats.hs3.shapes import CHANGED, SHAPES
from templfit.workspace.events import Column
from templfit.workspace.pdf_constraints import without_constraints
from templfit.workspace.pdfs import holds_formulas, map_leaves

MAX_DEPTH, MAX_SIZE = 50, 1_000_000  # of references; and in characters and parts, once these are written out
_OURS = {its: ours for ours, (its, _) in SHAPES.items()} | {"normal_dist": "gaussian", "argus_dist": "argus"}
_OTHERS = ("mixture_dist", "histogram_dist", "fft_conv_pdf", "rate_extended_dist", "multivariate_normal_dist")
_CONSTANTS = {"PI": repr(math.pi), "EULER": repr(math.e)}


def axis_edges(axis: Document) -> Array:
    if "edges" not in axis and not 0 < axis["nbins"] < 10**7:
        raise InputError(f"the axis {axis['name']!r} has {axis['nbins']} bins")
    return (
        np.array(axis["edges"], float) if "edges" in axis else np.linspace(axis["min"], axis["max"], axis["nbins"] + 1)
    )


def function_text(function: Document, symbol: Callable[[str], str]) -> str:
    """The formula of a function, in which ``symbol`` gives the text for each name."""
    kind = choose("function type", function["type"], ("generic_function", "sum", "product", "polynomial"))
    listed: Any = function.get("summands", function.get("factors", function.get("coefficients", [])))
    terms = [quote(term) if isinstance(term, str) and not _is_number(term) else f"({term})" for term in listed]
    terms = [f"{term}*{quote(function['x'])}^{k}" for k, term in enumerate(terms)] if kind == "polynomial" else terms
    parse(text := ("*" if kind == "product" else "+").join(terms) or function["expression"], logic=True)
    return replace_names(text, lambda name: _CONSTANTS.get(name) or symbol(name))


def _is_number(text: str) -> bool:
    return bool(re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", text))


class AnalyticReader:
    """``parameter`` declares a parameter of the file, and gives our name for it."""

    def __init__(self, named: Mapping[str, Document], ranges: Mapping[str, Document], parameter: Callable[[str], str]):
        self.named, self.ranges, self.parameter = named, ranges, parameter
        self.unbinned: list[Document] = []
        self.binned: list[tuple[Document, Document]] = []
        self.constraints: list[Document] = []
        self._size = 0

    def _count(self, size: int, depth: int, name: str) -> None:
        self._size += size
        if depth > MAX_DEPTH or self._size > MAX_SIZE:
            raise InputError(f"{name!r} depends on itself, or is too deep or too large when written out")

    def _text(self, name: str, observables: Collection[str], depth: int) -> str:
        self._count(len(name), depth, name)
        if _is_number(name) or name in observables:
            return name if _is_number(name) else quote(name)
        if (function := self.named["functions"].get(name)) is None:
            return quote(self.parameter(name))
        return f"({function_text(function, lambda used: self._text(used, observables, depth + 1))})"

    def pdf(self, name: str, observables: Collection[str], depth: int = 0) -> Document:
        self._count(1, depth, name)
        if name not in self.named["distributions"]:
            raise InputError(f"there is no distribution {name!r}")
        with located(f"distribution {name!r}"):
            spec = _translated(dict(self.named["distributions"][name]))

        def argument(key: str, slot: Any) -> Any:
            if key in ("pdf", "pdfs"):
                return self.pdf(slot, observables, depth + 1)
            if key == "expression":
                return function_text(
                    {"type": "generic_function", key: slot}, lambda used: self._text(used, observables, depth)
                )
            if not holds_formulas(key):
                return slot
            text = self._text(slot, observables, depth) if isinstance(slot, str) else slot
            return CHANGED[spec["type"], key][0].format(text) if (spec["type"], key) in CHANGED else text

        return {key: map_leaves(lambda slot, key=key: argument(key, slot), value) for key, value in spec.items()}  # type: ignore[misc]

    def channel(self, name: str, pdf_name: str, data: Document) -> None:
        axes = {axis["name"]: axis for axis in data["axes"]}
        pdf, constraints = without_constraints(self.pdf(pdf_name, axes), axes)
        self.constraints += constraints
        if choose("type of data", data["type"], ("binned", "unbinned")) == "binned":
            counts = np.array(data["contents"], float).ravel()
            sample = {
                "name": pdf_name,
                "data": [1.0 if _is_extended(pdf) else counts.sum()],
                "pdf": pdf,
                "modifiers": [],
            }
            listed = [{"name": key, "edges": axis_edges(axis).tolist()} for key, axis in axes.items()]
            self.binned.append(
                ({"name": name, "axes": listed, "samples": [sample]}, {"name": name, "data": counts.tolist()})
            )
            return
        entries, observables = np.array(data["entries"], float).reshape(len(data["entries"]), len(axes)), []
        for key, axis in axes.items():
            ends = {**self.ranges.get(key, {}), **axis}
            if not {"min", "max"} <= ends.keys():
                raise InputError(f"the observable {key!r} needs a min and a max")
            observables.append({"name": key, "range": [ends["min"], ends["max"]]})
        events = {"events": dict(zip(axes, map(Column, entries.T), strict=True))}
        events |= {"weights": Column(data["weights"])} if data.get("weights") else {}  # type: ignore[dict-item]
        self.unbinned.append({"name": name, "observables": observables, "pdf": pdf, **events})


def _is_extended(pdf: Document) -> bool:
    own = pdf["type"] == "extended" or (pdf["type"] == "sum" and "fractions" not in pdf)
    return own or (pdf["type"] == "product" and any(map(_is_extended, pdf["pdfs"])))


def _translated(its: Document) -> Document:
    """Our type and keys, still with the file's references. Each key of ``its`` is taken out as it is used."""
    kind = choose("type", its.pop("type", ""), [*_OURS, *_OTHERS])
    ours: Document = {"name": its.pop("name")}
    if kind == "mixture_dist":
        pdfs, coefficients, extended = its.pop("summands"), its.pop("coefficients", []), its.pop("extended", None)
        if extended is False and len(coefficients) == len(pdfs):
            raise InputError("a mixture without yields takes one coefficient fewer than summands")
        ours |= {"type": "sum", "pdfs": pdfs}
        ours |= {"yields" if len(coefficients) == len(pdfs) else "fractions": coefficients} if coefficients else {}
    elif kind == "histogram_dist":
        (axis,), contents = its["data"]["axes"], its.pop("data")["contents"]
        ours |= {"type": "histogram", "x": axis["name"], "edges": axis_edges(axis).tolist(), "contents": contents}
    elif kind == "fft_conv_pdf":
        ours |= {"type": "convolution", "x": its.pop("conv_var"), "pdfs": [its.pop("pdf1"), its.pop("pdf2")]}
        its.pop("ipOrder", None)
    elif kind == "rate_extended_dist":
        ours |= {"type": "extended", "pdf": its.pop("dist"), "events": its.pop("rate")}
    elif kind == "multivariate_normal_dist":
        ours |= {
            "type": "multivariate_gaussian",
            "x": its.pop("x"),
            "mean": its.pop("mean"),
            "covariance": its.pop("covariances"),
        }
    else:
        own = "double_crystal_ball" if kind == "crystalball_dist" and "sigma_L" in its else _OURS[kind]
        its = {"integer": False} | its if own == "poisson" else its
        ours |= {"type": own, **{key: its.pop(slot) for key, slot in SHAPES[own][1].items()}}
        ours |= {"lowest_order": 0} if own == "polynomial" else {}
        ours |= {"x": ours["x"][0]} if own == "uniform" and isinstance(ours["x"], list) else {}
    if its:
        raise InputError(f"unknown key {min(its)!r}, which could change the numbers")
    return ours
