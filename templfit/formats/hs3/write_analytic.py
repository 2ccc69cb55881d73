"""Unbinned channels as the distributions, functions and data of HS3."""

import itertools
import re
from collections.abc import Callable, Collection, Mapping

import numpy as np

from templfit.base.jsontext import Document
from templfit.expression import Expression, parse, quote, to_tformula
from templfit.formats.losses import Losses
from templfit.model.declared_model import DeclaredModel
from templfit.model.events import UnbinnedChannel
from templfit.model.parameters import ParameterSet
from templfit.model.pdfs.builtin import Convolution, Formula, Histogram, Polynomial, Product, Sum, Uniform
from templfit.model.pdfs.node import PdfNode
from templfit.model.pdfs.slots import Role, Slot, map_leaves
from templfit.model.pdfs.terms import Term

_C_NAMES = {"Erf": "erf", "Erfc": "erfc", "Gamma": "tgamma", "LnGamma": "lgamma"}


def _as_lists(value: object) -> object:
    return [_as_lists(item) for item in value] if isinstance(value, tuple) else value


class AnalyticWriter:
    """``parameter`` gives ROOT's name for one of ours."""

    def __init__(self, workspace: DeclaredModel, losses: Losses, parameter: Callable[[str], str]) -> None:
        self.workspace, self.losses, self.parameter = workspace, losses, parameter
        self.distributions: list[Document] = []
        self.functions: list[Document] = []
        self.ranges: dict[str, Document] = {}
        self._taken = {*workspace.declared.components, *(f"model_{channel.name}" for channel in workspace.all_channels)}
        self._observables: dict[str, str] = {}
        self._function_names: dict[str, str] = {}
        self._listed_names: dict[tuple[PdfNode, tuple[str, ...]], str] = {}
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

    def _slot(self, argument: str, form: str = "{}") -> str | float:
        expression = parse(form.format(argument))
        if not expression.names:
            return float(expression.evaluate({}))
        if re.fullmatch(r"\w+", text := self._written(expression)):
            return text
        return self._add_function("function", text)

    def pdf(self, pdf: PdfNode) -> str:
        """The name of its distribution. A shared pdf is written once for the same observables."""
        key = (pdf, tuple(self._observables[name] for name in self._observables_of(pdf)))
        if pdf.is_listed and key in self._listed_names:
            return self._listed_names[key]
        self._listed_names[key] = self._add_distribution(self._fresh(pdf.label), pdf)
        return self._listed_names[key]

    def _add_distribution(self, name: str, pdf: PdfNode) -> str:
        self.distributions.append({"name": name, **self._translated(pdf)})
        return name

    def _observables_of(self, pdf: PdfNode) -> list[str]:
        observed = self.workspace.declared.observed
        names = (observable for name in pdf.names for observable in sorted(observed.get(name, [name])))
        return [name for name in dict.fromkeys(names) if name in self._observables]

    def _completed(self, pdf: PdfNode, observables: Collection[str]) -> PdfNode:
        """With the flat factors that ROOT would leave out."""
        used = self._observables_of(pdf)
        flat = [Uniform.declared(x=quote(name)) for name in observables if name not in used]
        return Product.declared(pdfs=[pdf, *flat]) if flat else pdf

    def _translated(self, pdf: PdfNode) -> Document:
        """By what its class states. Only what needs more than other names has a case here."""
        is_generic = pdf.hs3 is None or isinstance(pdf, Formula)
        if is_generic and pdf.formula:
            text = pdf.formula.format(**{key: f"({pdf.term(key).text})" for key in pdf.arguments})
            return {"type": Formula.hs3.type, "expression": self._written(parse(text))}
        keys: Document | None
        match pdf:
            case Sum():
                keys = self._mixture(pdf)
            case Convolution():
                self.losses.minor("a convolution has no grid, which ROOT needs to be given with setBins", self._place)
                first, second = map(self.pdf, pdf.pdfs)
                keys = {"conv_var": self._slot(pdf.term("x").text), "pdf1": first, "pdf2": second, "ipOrder": 2}
            case Histogram():
                keys = self._histogram(pdf)
            case Uniform():
                keys = {"x": [self._slot(pdf.term("x").text)]}
            case Polynomial() if pdf.lowest_order:
                leading = [1.0] + [0.0] * (int(pdf.lowest_order) - 1)
                keys = self._arguments(pdf.replaced(coefficients=[*leading, *pdf.coefficients]))
            case Product() if any(pdf.conditions):
                self.losses.impossible("a conditional pdf", self._place)
                return {}
            case _:
                keys = self._arguments(pdf)
        if pdf.hs3 is None or keys is None:
            self.losses.impossible(f"this {pdf.kind} pdf", self._place)
            return {}
        return {"type": pdf.hs3.type, **keys}

    def _arguments(self, pdf: PdfNode) -> Document:
        stated = {key: slot for slot, key in pdf.hs3_keys().items() if getattr(pdf, slot.name) is not None}
        return {key: _as_lists(self._argument(pdf, slot)) for key, slot in stated.items()}

    def _argument(self, pdf: PdfNode, slot: Slot) -> object:
        if slot.role is Role.PART:
            return map_leaves(self.pdf, getattr(pdf, slot.name))
        if not slot.holds_terms:
            return getattr(pdf, slot.name)
        form = pdf.hs3.writes.get(slot.name, "{}") if pdf.hs3 else "{}"

        def written(term: Term) -> str | float:
            return self._slot(term.text, form)

        return map_leaves(written, pdf.arguments[slot.name])

    def _mixture(self, pdf: Sum) -> Document:
        coefficients = []
        rest = ""  # what the earlier fractions leave
        for term in pdf.terms:
            coefficients.append(self._slot(f"({term.text}){rest}"))
            if pdf.recursive and not pdf.extended:
                rest += f"*(1 - ({term.text}))"
        observables = self._observables_of(pdf)
        summands = [self.pdf(self._completed(part, observables)) for part in pdf.pdfs]
        return {"summands": summands, "coefficients": coefficients, "extended": pdf.extended}

    def _histogram(self, pdf: Histogram) -> Document | None:
        """HS3 has only steps, along an observable."""
        x = self._slot(pdf.term("x").text)
        if pdf.interpolate or x not in self.ranges:
            return None
        return {"data": {"axes": [{"name": x, "edges": list(pdf.edges)}], "contents": list(pdf.contents)}}

    def channel(self, channel: UnbinnedChannel) -> tuple[str, Document]:
        """The name of its distribution, and its data."""
        self._place = f"channel {channel.name!r}"
        self._observables = {}
        features = {
            "conditional observables": channel.conditional,
            "fit ranges": channel.ranges,
            "a masked channel": channel.masked,
            "a scaled channel": channel.scale not in (None, 1),
            "categories": any(item.states for item in channel.observables),
        }
        for what in filter(features.get, features):
            self.losses.impossible(what, self._place)
        if channel.frequencies and channel.weights is not None:
            self.losses.changes("weights that count events are plain weights, which get other errors", self._place)
        for item in channel.observables:
            ends = dict(zip(("min", "max"), item.range or (0, 0), strict=True))
            known = self.ranges.get(item.name) == {"name": item.name, **ends}
            name = self._observables[item.name] = item.name if known else self._fresh(item.name)
            self.ranges[name] = {"name": name, **ends}
        axes = [self.ranges[name] for name in self._observables.values()]
        events = channel.events or {}
        entries = np.column_stack([events[name].array for name in self._observables])
        inside = ((entries >= [axis["min"] for axis in axes]) & (entries <= [axis["max"] for axis in axes])).all(axis=1)
        if not inside.all():
            self.losses.minor("events outside the range, which no fit uses, are left out", self._place)
        data = {
            "name": f"obsData_{channel.name}",
            "type": "unbinned",
            "axes": axes,
            "entries": entries[inside].tolist(),
        }
        if channel.weights is not None:
            data["weights"] = channel.weights.array[inside].tolist()
        return self._add_distribution(f"model_{channel.name}", self._completed(channel.pdf, self._observables)), data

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
