"""An HS3 file as a workspace document, with ROOT's meaning."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from templfit.base.errors import Findings, InputError, announce, choose, listing, suggest
from templfit.base.jsontext import Document
from templfit.base.lists import as_list
from templfit.expression import quote
from templfit.formats.hs3.read_analytic import AnalyticReader, axis_edges, function_text
from templfit.formats.rootmodel import RootModel, gamma_names
from templfit.workspace.channels import check_unique
from templfit.workspace.parameters import OPEN_RANGE
from templfit.workspace.pdf_constraints import ConstraintReader
from templfit.workspace.pdfs import parameters_in

_KEYS = {
    "name",
    "type",
    "parameter",
    "parameters",
    "constraint",
    "constraint_name",
    "constraint_type",
    "data",
    "interpolation",
}
_NORMSYS_CODES = {1: "exponential", 4: "polyexp", 5: "polyexp", 0: "linear", 2: "quadratic", 3: "quadratic"}
_CONSTRAINTS = {"Gauss": "gaussian", "Gaussian": "gaussian", "Poisson": "poisson", "Const": "gaussian"}


@contextmanager
def _inside(place: str) -> Iterator[None]:
    """Locates errors. HS3 has no schema, so a malformed object shows as a failed look-up."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
    except KeyError as error:
        raise InputError(f"{place}: {error} is missing") from None
    except (TypeError, ValueError, AttributeError, IndexError) as error:
        raise InputError(f"{place}: not valid HS3: {error}") from None


def read_hs3(
    document: Document, source: str, measurement: str | None, pdf: str | None, dataset: str | None
) -> Document:
    with _inside(source):
        if pdf is not None and dataset is not None:
            likelihood = {"name": pdf, "distributions": [pdf], "data": [dataset]}
            document = document | {"likelihoods": [likelihood], "analyses": []}
        return _Reader(document, source).read(measurement)


def _constraint_key(spec: Document, default: str) -> str:
    """ROOT and the standard name it differently."""
    return str(spec.get("constraint_type", spec.get("constraint", default)))


class _Reader:
    def __init__(self, document: Document, source: str) -> None:
        self.source, self.model = source, RootModel()
        sections = ("distributions", "functions", "data", "likelihoods", "analyses", "domains", "parameter_points")
        self.named = {key: {item["name"]: item for item in document.get(key, [])} for key in sections}
        findings = Findings("")
        for key in sections:
            check_unique(document.get(key, []), "entry", key, findings)
        if findings.faults:
            raise InputError(findings.faults[0])
        self.values: dict[str, Document] = {}
        self.ranges: dict[str, Document] = {}
        self.constraints: set[str] = set()
        combined = document.get("misc", {}).get("ROOT_internal", {}).get("combined_distributions", {}).values()
        self.labels = {
            pdf: label for own in combined for pdf, label in zip(own["distributions"], own["labels"], strict=True)
        }

    def _choose(self, measurement: str | None) -> tuple[str, Document, Document]:
        """The analysis and its likelihood. ROOT lists the one with Asimov data first, so that is passed over."""
        analyses = self.named["analyses"] or {name: {"likelihood": name} for name in self.named["likelihoods"]}
        if not analyses:
            raise InputError("there is no likelihood that pairs distributions with data")
        observed = [name for name in analyses if "asimov" not in name.lower()] or list(analyses)
        if measurement is None and len(observed) > 1:
            announce([f"{self.source}: of the analyses {listing(observed)}, the first is used"])
        name = choose("analysis", measurement or observed[0], analyses)
        return name, analyses[name], self.named["likelihoods"][analyses[name]["likelihood"]]

    def read(self, measurement: str | None) -> Document:
        model, (name, analysis, likelihood) = self.model, self._choose(measurement)
        for key in ("default_values", analysis.get("init")):
            self.values.update(
                {item["name"]: item for item in self.named["parameter_points"].get(key, {}).get("parameters", [])}
            )
        for key in (*analysis.get("domains", []), analysis.get("domain"), "default_domain"):
            self.ranges.update({item["name"]: item for item in self.named["domains"].get(key, {}).get("axes") or []})
        if len(likelihood["distributions"]) != len(likelihood["data"]):
            raise InputError("the likelihood must have one data set for each distribution")
        analytic, distributions = AnalyticReader(self.named, self.ranges, self._parameter), self.named["distributions"]
        pairs = list(zip(likelihood["distributions"], likelihood["data"], strict=True))
        # Templates come first, since they decide the names of the parameters that they share.
        for pdf, data in sorted(
            pairs, key=lambda pair: distributions.get(pair[0], {}).get("type") != "histfactory_dist"
        ):
            with _inside(f"channel {pdf!r}"):
                if distributions[pdf].get("type") == "histfactory_dist":
                    self._channel(distributions[pdf], self.named["data"][data])
                else:
                    analytic.channel(self.labels.get(pdf, pdf.removeprefix("model_")), pdf, self.named["data"][data])
        for extra in sorted(set(likelihood.get("aux_distributions", [])) - self.constraints):
            analytic.constraints.append(analytic.pdf(extra, ()))
        for root_name in model.components:
            self._apply_value(root_name)
        self._apply_domains()
        constraints = ConstraintReader(model.settings)
        for spec in analytic.constraints:
            if spec["name"] not in self.constraints:
                constraints.add(spec)
        for channel, observation in analytic.binned:
            model.channels.append(channel)
            model.observations.append(observation)
        used = {name for channel in (*model.channels, *analytic.unbinned) for name in parameters_in(channel)}
        pois = analysis.get("parameters_of_interest") or analysis.get("parameter_of_interest") or []
        chosen = model.measurement(name, as_list(pois), used)
        chosen["config"] |= {"correlations": constraints.correlations} if constraints.correlations else {}
        return model.document([chosen]) | ({"unbinned": analytic.unbinned} if analytic.unbinned else {})

    def _parameter(self, root_name: str) -> str:
        if root_name not in self.model.components:
            if root_name not in self.values and root_name not in self.ranges:
                raise InputError(
                    f"{root_name!r} is no observable, function or parameter{suggest(root_name, self.values)}"
                )
            ends: list[Any] = [self.ranges.get(root_name, {}).get(key) for key in ("min", "max")]
            self.model.declare(
                [root_name], root_name, inits=[0.0 if None in ends else sum(ends) / 2], bounds=[[None, None]]
            )
        return self.model.label(root_name) if root_name.startswith("gamma_") else self.model.components[root_name][0]

    def _apply_domains(self) -> None:
        """An end that a domain gives is stated. One that it leaves out keeps ROOT's default."""
        ranges: dict[str, list[list[float | None]]] = {}
        for root_name, (name, _) in self.model.components.items():
            axis = self.ranges.get(root_name, {})
            ranges.setdefault(name, []).append([axis.get("min"), axis.get("max")])
        for name, listed in ranges.items():
            self.model.state_bounds(name, listed)

    def _apply_value(self, root_name: str) -> None:
        model = self.model
        value = self.values.get(root_name, {})
        if "value" in value:
            model.adjust(root_name, "inits", value["value"])
        if value.get("const"):
            model.adjust(root_name, "fixed", True)

    def _number(self, slot: Any) -> float:
        return float(self.values[slot]["value"] if isinstance(slot, str) else slot)

    def _channel(self, pdf: Document, data: Document) -> None:
        if unknown := set(pdf) - {"name", "type", "axes", "samples", "staterror"}:
            raise InputError(f"unknown key {min(unknown)!r}, which could change the numbers")
        name, edges = pdf["name"].removeprefix("model_"), [axis_edges(axis) for axis in pdf["axes"]]
        shape = [len(axis) - 1 for axis in edges]
        if math.prod(shape) != len(pdf["samples"][0]["data"]["contents"]):
            raise InputError(f"the axes have {math.prod(shape)} bins, but the samples do not")
        samples, carriers, staterror = [], [], Document()
        for item in pdf["samples"]:
            samples.append({"name": item["name"], "data": item["data"]["contents"], "modifiers": []})
            for spec in item.get("modifiers", []):
                with _inside(f"sample {item['name']!r}, modifier {spec.get('name', spec.get('parameter'))!r}"):
                    if unknown := set(spec) - _KEYS:
                        raise InputError(f"unknown key {min(unknown)!r}{suggest(min(unknown), _KEYS)}")
                    if spec["type"] == "staterror":
                        errors = item["data"].get("errors") or np.sqrt(np.abs(item["data"]["contents"]))
                        carriers.append((samples[-1], np.array(errors, float)))
                        staterror = spec | pdf.get("staterror", {})
                    else:
                        self._modifier(samples[-1], spec, shape)
        if carriers:
            names = self._gamma_names(staterror, f"stat_{name}", shape)
            self.model.add_staterror(
                name, carriers, names, self._gamma_kind(staterror, "Poisson"), staterror.get("relThreshold", 0.0)
            )
        if data["type"] == "unbinned":  # ROOT writes counts of several dimensions as weighted bin centres.
            order = [[axis["name"] for axis in data["axes"]].index(axis["name"]) for axis in pdf["axes"]]
            counts = np.histogramdd(np.array(data["entries"], float)[:, order], edges, weights=data.get("weights"))[0]
        else:
            counts, own = (
                np.array(data["contents"], float),
                [axis_edges(axis) for axis in data.get("axes") or pdf["axes"]],
            )
            if [len(axis) - 1 for axis in own] != shape or not all(map(np.allclose, own, edges)):
                raise InputError(f"the data {data['name']!r} have other bins")
        self.model.add_channel(name, samples, counts.ravel(), edges)

    def _gamma_kind(self, spec: Document, default: str) -> str:
        return _CONSTRAINTS[choose("constraint", _constraint_key(spec, default), _CONSTRAINTS)]

    def _gamma_names(self, spec: Document, stem: str, shape: list[int]) -> list[str]:
        """ROOT lists them with the first axis fastest."""
        listed = spec.get("parameters")
        return np.reshape(listed, shape[::-1]).T.ravel().tolist() if listed else gamma_names(stem, shape)

    def _modifier(self, sample: Document, spec: Document, shape: list[int]) -> None:
        model, kinds = self.model, ("normfactor", "normsys", "histosys", "shapesys", "shapefactor", "custom")
        kind = choose("modifier type", spec["type"], kinds)
        if kind in ("normfactor", "custom"):
            root_name = spec.get("name") or spec["parameter"]
            name = self._symbol(root_name, "constraint_name" in spec)
            model.modifiers.attach(
                sample, name, "lumi" if name == "lumi" and "constraint_name" in spec else "normfactor"
            )
        elif kind in ("normsys", "histosys"):
            root_name = spec.get("parameter") or f"alpha_{spec['name']}"
            choose("constraint", _constraint_key(spec, "Gauss"), ("Gauss",))
            name, sides = model.systematic(root_name), spec["data"]
            model.settings[name].setdefault("auxdata", [self.values.get(f"nom_{root_name}", {}).get("value", 0.0)])
            if kind == "histosys":
                if "interpolation" in spec:
                    raise InputError("an interpolation on a histosys is not supported")
                model.modifiers.attach(
                    sample, name, kind, {"hi_data": sides["hi"]["contents"], "lo_data": sides["lo"]["contents"]}
                )
            else:
                self._normsys(sample, name, spec)
        else:
            names = self._gamma_names(spec, spec["name"], shape)
            widths = np.array(spec["data"]["vals"] if kind == "shapesys" else [0.0], float)
            constant = _constraint_key(spec, "") == "Const"
            if widths.any() and not constant:
                return model.add_shapesys(
                    sample, spec["name"], names, widths.reshape(len(names)), self._gamma_kind(spec, "Gauss")
                )
            return model.add_shapefactor(sample, spec["name"], names, [1.0] * len(names), constant)
        return self._constrain(root_name, spec["constraint_name"]) if "constraint_name" in spec else None

    def _normsys(self, sample: Document, name: str, spec: Document) -> None:
        if not isinstance(code := spec.get("interpolation", 4), int) or code not in _NORMSYS_CODES:
            raise InputError(f"the interpolation {code!r} is not one of ROOT 6.38's codes 0 to 5")
        scheme, additive = _NORMSYS_CODES[code], ("linear", "quadratic")
        earlier = [item.get("interpolation") for item in sample["modifiers"] if item["type"] == "normsys"]
        if earlier and any(other in additive for other in (scheme, *earlier)):
            raise InputError(
                "ROOT adds normsys of code 0, 2 or 3 to the sample's other normsys, which is not supported"
            )
        keys = {} if scheme == "polyexp" else {"interpolation": scheme}
        self.model.modifiers.attach(
            sample, name, "normsys", {"hi": spec["data"]["hi"], "lo": spec["data"]["lo"]}, **keys
        )

    def _symbol(self, root_name: str, constrained: bool = False, depth: int = 0) -> str:
        """Our name for a parameter or a function, declared on first use."""
        model, function = self.model, self.named["functions"].get(root_name)
        if function is None:
            preferred = "lumi" if root_name == "Lumi" and constrained else root_name
            if root_name in self.values:
                return model.declare([root_name], preferred, inits=[1.0], bounds=[[None, None]])
            return model.declare([root_name], preferred, inits=[1.0], bounds=[[-3.0, 5.0]], **OPEN_RANGE)
        if root_name not in model.formulas:
            if depth > 50:
                raise InputError(f"the function {root_name!r} depends on itself, or is nested too deeply")
            model.formulas[root_name] = function_text(
                function, lambda used: quote(self._symbol(used, False, depth + 1))
            )
        return root_name

    def _constrain(self, root_name: str, pdf_name: str) -> None:
        pdf = self.named["distributions"][pdf_name]
        if pdf["type"] not in ("gaussian_dist", "normal_dist") or root_name not in (pdf["x"], pdf["mean"]):
            raise InputError(f"the constraint {pdf_name!r} is not a Gaussian in {root_name!r}, which is not supported")
        centre = self._number(pdf["mean"] if pdf["x"] == root_name else pdf["x"])
        setting = self.model.settings[self.model.components[root_name][0]]
        setting.update(constraint="gaussian", auxdata=[centre], sigmas=[self._number(pdf["sigma"])])
        self.constraints.add(pdf_name)
