"""Unbinned channels as the distributions, functions and data of HS3."""

import itertools
import re
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

from templfit.base.jsontext import Document
from templfit.expression import Expression, parse, quote, to_tformula
from templfit.formats.hs3.shapes import CHANGED, SHAPES
from templfit.formats.losses import Losses
from templfit.model.declared_model import DeclaredModel
from templfit.model.parameters import ParameterSet
from templfit.model.pdf_trees import holds_formulas, map_leaves, names_in

_DEFAULTS: dict[str, Document] = {"argus": {"p": 0.5}, "gamma": {"mu": 0.0}, "poisson": {"rounded": True}}
_C_NAMES = {"Erf": "erf", "Erfc": "erfc", "Gamma": "tgamma", "LnGamma": "lgamma"}
_AS_FORMULAS = {
    "breit_wigner": "1 / (({x} - {mean})^2 + {width}^2 / 4)",
    "johnson": "exp(-({gamma} + {delta} * log(Z + sqrt(1 + Z^2)))^2 / 2) / sqrt(1 + Z^2)".replace(
        "Z", "(({x} - {mean}) / {width})"
    ),
}


class AnalyticWriter:
    """``parameter`` gives ROOT's name for one of ours."""

    def __init__(self, workspace: DeclaredModel, losses: Losses, parameter: Callable[[str], str]) -> None:
        self.workspace, self.losses, self.parameter = workspace, losses, parameter
        self.distributions: list[Document] = []
        self.functions: list[Document] = []
        self.ranges: dict[str, Document] = {}
        self._taken = {*workspace.declared.components, *(f"model_{spec['name']}" for spec in workspace.channel_specs)}
        self._observables: dict[str, str] = {}
        self._function_names: dict[str, str] = {}
        self._place = ""

    def _fresh(self, wanted: str) -> str:
        stem = re.sub(r"\W|^(?=\d)", "_", wanted, flags=re.ASCII)
        name = next(own for k in itertools.count() if (own := stem + f"_{k + 1}" * (k > 0)) not in self._taken)
        self._taken.add(name)
        return name

    def _written(self, expression: Expression) -> str:
        """In ROOT's TFormula. Each named formula behind it becomes a function, once."""
        declared = self.workspace.declared
        for name in declared.behind(expression.names)[1]:
            if name not in self._function_names:
                text = self._printed(declared.formulas[name])
                self._function_names[name] = self._add_function(name, text)
        return self._printed(expression)

    def _printed(self, expression: Expression) -> str:
        """ROOT's reader of HS3 takes a namespace for a variable, so functions get C's names where they have one."""
        text = to_tformula(expression, self._root_name)
        text = re.sub(r"TMath::(\w+)", lambda call: _C_NAMES.get(call[1], call[0]), text)
        for function in re.findall(r"[\w:]+::\w+", text):
            self.losses.minor("ROOT does not read a function with a namespace from HS3", function)
        return text

    def _root_name(self, name: str) -> str:
        return self._observables.get(name) or self._function_names.get(name) or self.parameter(name)

    def _add_function(self, wanted: str, text: str) -> str:
        name = self._fresh(wanted)
        self.functions.append({"name": name, "type": "generic_function", "expression": text})
        return name

    def _slot(self, argument: Any, form: str = "{}") -> Any:
        expression = parse(form.format(argument))
        if not expression.names:
            return float(expression.evaluate({}))
        if re.fullmatch(r"\w+", text := self._written(expression)):
            return text
        return self._add_function("function", text)

    def pdf(self, spec: Document, name: str | None = None) -> str:
        name = name or self._fresh(spec.get("name") or spec["type"])
        self.distributions.append({"name": name, **self._translated(_DEFAULTS.get(spec["type"], {}) | spec)})
        return name

    def _completed(self, spec: Document, observables: Collection[str]) -> Document:
        """With the flat factors that ROOT would leave out."""
        flat = [{"type": "uniform", "x": quote(name)} for name in observables if name not in names_in(spec)]
        return {"type": "product", "pdfs": [spec, *flat]} if flat else spec

    def _translated(self, spec: Document) -> Document:
        kind = spec["type"]
        if kind in _AS_FORMULAS or kind == "formula":
            text = _AS_FORMULAS.get(kind, "{expression}").format(**{key: f"({own})" for key, own in spec.items()})
            return {"type": "generic_dist", "expression": self._written(parse(text))}
        if kind == "sum":
            own = [name for name in names_in(spec) if name in self._observables]
            shares = spec.get("yields") or spec.get("fractions", [])
            rests = [
                "".join(f"*(1 - ({own}))" for own in shares[:k]) * spec.get("recursive", False)
                for k in range(len(shares))
            ]
            coefficients = [self._slot(f"({own}){rest}") for own, rest in zip(shares, rests, strict=True)]
            return {
                "type": "mixture_dist",
                "summands": [self.pdf(self._completed(part, own)) for part in spec["pdfs"]],
                "coefficients": coefficients,
                "extended": "fractions" not in spec,
            }
        if kind == "convolution":
            self.losses.minor("a convolution has no grid, which ROOT needs to be given with setBins", self._place)
            first, second = map(self.pdf, spec["pdfs"])
            return {
                "type": "fft_conv_pdf",
                "conv_var": self._slot(spec["x"]),
                "pdf1": first,
                "pdf2": second,
                "ipOrder": 2,
            }
        if kind == "histogram" and not spec.get("interpolate") and self._slot(spec["x"]) in self.ranges:
            axes = [{"name": self._slot(spec["x"]), "edges": spec["edges"]}]
            return {"type": "histogram_dist", "data": {"axes": axes, "contents": spec["contents"]}}
        if kind not in SHAPES or any(spec.get("given", ())):
            self.losses.impossible("a conditional pdf" if kind in SHAPES else f"this {kind} pdf", self._place)
            return {}
        if kind == "polynomial" and (order := spec.get("lowest_order", 1)):
            spec = spec | {"coefficients": [1.0, *[0.0] * (int(order) - 1), *spec["coefficients"]]}

        def slot(key: str, own: Any) -> Any:
            if key in ("pdf", "pdfs"):
                return self.pdf(own)
            return self._slot(own, CHANGED.get((kind, key), ("", "{}"))[1]) if holds_formulas(key) else own

        its, keys = SHAPES[kind]
        slots = {name: map_leaves(lambda own, key=key: slot(key, own), spec[key]) for key, name in keys.items()}  # type: ignore[misc]
        return {"type": its, **slots, **({"x": [slots["x"]]} if kind == "uniform" else {})}

    def channel(self, spec: Document) -> tuple[str, Document]:
        """The name of its distribution, and its data."""
        self._place, self._observables = f"channel {spec['name']!r}", {}
        features = {
            "conditional observables": spec.get("conditional"),
            "fit ranges": spec.get("ranges"),
            "a masked channel": spec.get("masked"),
        }
        features |= {
            "a scaled channel": spec.get("scale", 1) != 1,
            "categories": any("states" in item for item in spec["observables"]),
        }
        for what in filter(features.get, features):
            self.losses.impossible(what, self._place)
        if spec.get("frequencies") and "weights" in spec:
            self.losses.changes("weights that count events are plain weights, which get other errors", self._place)
        for item in spec["observables"]:
            ends = dict(zip(("min", "max"), item.get("range", (0, 0)), strict=True))
            known = self.ranges.get(item["name"]) == {"name": item["name"], **ends}
            name = self._observables[item["name"]] = item["name"] if known else self._fresh(item["name"])
            self.ranges[name] = {"name": name, **ends}
        axes, entries = (
            [self.ranges[name] for name in self._observables.values()],
            np.column_stack([spec["events"][name] for name in self._observables]),
        )
        inside = ((entries >= [axis["min"] for axis in axes]) & (entries <= [axis["max"] for axis in axes])).all(axis=1)
        if not inside.all():
            self.losses.minor("events outside the range, which no fit uses, are left out", self._place)
        data = {
            "name": f"obsData_{spec['name']}",
            "type": "unbinned",
            "axes": axes,
            "entries": entries[inside].tolist(),
        }
        data |= {"weights": np.asarray(spec["weights"])[inside].tolist()} if "weights" in spec else {}
        return self.pdf(self._completed(spec["pdf"], self._observables), f"model_{spec['name']}"), data

    def constrain(self, sets: Mapping[str, ParameterSet], centres: dict[str, float]) -> None:
        """Multiply the last channel by the constraints of these parameters, as ROOT does. Fills in ``centres``."""
        factors = []
        for root_name, item in ((key, own) for key, own in sets.items() if own.constraint != "none"):
            measured, name = f"nom_{root_name}", f"{root_name}Constraint"
            centres[measured] = item.auxdata[0]
            if item.per_bin or item.sigmas_low or item.constraint == "gamma":
                self.losses.impossible("this constraint in an unbinned channel", f"parameter {item.name!r}")
                continue
            if item.constraint == "gaussian":
                own = {"type": "gaussian_dist", "x": measured, "mean": root_name, "sigma": item.sigmas[0]}
            elif item.constraint == "lognormal":
                own = {
                    "type": "lognormal_dist",
                    "x": measured,
                    "mu": self._slot(f"log(`{item.name}`)"),
                    "sigma": item.sigmas[0],
                }
            else:
                own = {
                    "type": "poisson_dist",
                    "x": measured,
                    "mean": self._slot(f"`{item.name}` * {item.factors[0]!r}"),
                    "integer": False,
                }
            factors.append({"name": name, **own})
        if factors:
            last = self.distributions[-1]
            whole, last["name"] = last["name"], self._fresh(last["name"])
            self.distributions += [
                *factors,
                {"name": whole, "type": "product_dist", "factors": [own["name"] for own in (last, *factors)]},
            ]
