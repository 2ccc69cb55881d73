"""Constraints that are written as pdfs, as in RooFit and HS3."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from templfit.base.errors import InputError, located
from templfit.base.jsontext import Document
from templfit.expression import Expression, parse
from templfit.model.pdf_trees import map_leaves, names_in, parts_of, walk


def without_constraints(spec: Document, observables: Collection[str]) -> tuple[Document, list[Document]]:
    """The pdf without those factors of its products that have no observable; and these, which are constraints."""
    if "pdfs" not in spec and "pdf" not in spec:
        return spec, []
    parts, found = parts_of(spec), list[Document]()
    if spec["type"] == "product":
        kept = [k for k, part in enumerate(parts) if set(names_in(part)) & set(observables)]
        others = (part for k, part in enumerate(parts) if k not in kept)
        found = [leaf for part in others for leaf in walk(part) if leaf["type"] != "product"]
        spec = spec | ({"given": [spec["given"][k] for k in kept]} if "given" in spec else {})
        parts = [parts[k] for k in kept]
    cleaned = [without_constraints(part, observables) for part in parts]
    parts, found = [part for part, _ in cleaned], found + [item for _, listed in cleaned for item in listed]
    if spec["type"] == "product" and len(parts) == 1 and not any(spec.get("given", ())):
        return parts[0], found
    return spec | ({"pdf": parts[0]} if "pdf" in spec else {"pdfs": parts}), found


class ConstraintReader:
    """Turns pdfs of parameters into settings, so that toys, pulls and impacts know them as constraints."""

    def __init__(self, settings: dict[str, Document], formulas: Mapping[str, Expression] | None = None) -> None:
        self.settings = settings
        self._formulas = formulas or {}
        self.correlations: list[Document] = []
        self._seen: list[Document] = []

    def _evaluate(self, argument: Any, free: dict[str, float], trial: float) -> float:
        """With the fixed parameters at their values. The others are at ``trial``, and noted in ``free``."""
        if not isinstance(argument, str):
            return float(argument)
        values = {}
        formula = parse(argument).linked(self._formulas)
        for name in formula.names:
            setting = self.settings[name]
            values[name] = setting["inits"][0] if np.all(setting.get("fixed")) else trial
            free.update({} if np.all(setting.get("fixed")) else {name: trial})
        return float(formula.evaluate(values))

    def _linear(self, argument: Any) -> tuple[str | None, float, float]:
        """The free parameter in an argument, if any, with the argument's offset and slope in it."""
        free: dict[str, float] = {}
        one, two, other = (self._evaluate(argument, free, trial) for trial in (1.0, 2.0, 4.5))
        if len(free) > 1 or not np.isclose(other - one, 3.5 * (two - one), atol=0) or (free and one == two):
            raise InputError(
                f"{argument!r} is not linear in one parameter; constrain a parameter, and use that in formulas"
            )
        offset = one - (two - one)
        return next(iter(free), None), offset * (abs(offset) > 1e-12 * abs(one)), two - one

    def _number(self, argument: Any) -> float:
        name, value, _ = self._linear(argument)
        if name:
            raise InputError(f"its width must be constant, but {name!r} is free")
        return value

    def _pair(self, first: Any, second: Any) -> tuple[str | None, float, float, bool]:
        """The parameter in one of two arguments, its value where they agree, the slope, and whether it is first."""
        (name, offset, slope), (other, *rest) = self._linear(first), self._linear(second)
        if name and other:
            raise InputError(f"both {name!r} and {other!r} are free; fix the measured one")
        if other:
            return other, (offset - rest[0]) / rest[1], rest[1], False
        return name, (rest[0] - offset) / (slope or 1), slope, True

    def add(self, spec: Document) -> None:
        if spec in self._seen:
            return
        self._seen.append(spec)
        with located(f"the constraint {spec.get('name', spec['type'])!r}"):
            name, setting = self._read(spec)
            if name and self.settings[name].get("constraint", "none") != "none":
                raise InputError(f"{name!r} has a constraint already")
        if name:
            self.settings[name] = self.settings[name] | setting

    def _read(self, spec: Document) -> tuple[str | None, Document]:
        match spec["type"]:
            case "gaussian" | "bifurcated_gaussian":
                name, centre, slope, first = self._pair(spec["x"], spec["mean"])
                low, high = (
                    [abs(self._number(spec.get(key, spec.get("sigma"))) / (slope or 1))]
                    for key in ("sigma_low", "sigma_high")
                )
                low, high = (low, high) if first == (slope > 0) else (high, low)
                return name, {"constraint": "gaussian", "auxdata": [centre], "sigmas": high} | (
                    {"sigmas_low": low} if low != high else {}
                )
            case "lognormal" if (found := self._linear(spec["x"]))[0] and found[1] == 0:
                # As a density in the parameter, its factor 1 / x moves the peak.
                width = abs(float(np.log(self._number(spec["k"]))))
                peak = self._number(spec["median"]) / found[2] * float(np.exp(-(width**2)))
                return found[0], {"constraint": "lognormal", "auxdata": [peak], "sigmas": [width]}
            case "lognormal" if (found := self._linear(spec["median"]))[1] == 0 or (
                not found[0] and not self._linear(spec["x"])[0]
            ):
                widths = [abs(float(np.log(self._number(spec["k"]))))]
                return found[0], {
                    "constraint": "lognormal",
                    "auxdata": [self._number(spec["x"]) / (found[2] or 1)],
                    "sigmas": widths,
                }
            case "poisson" if (found := self._linear(spec["mean"]))[1] == 0 or not found[0]:
                count = self._number(spec["x"])
                return found[0], {
                    "constraint": "poisson",
                    "auxdata": [count // 1 if spec.get("rounded", True) else count],
                    "factors": [found[2]],
                }
            case "multivariate_gaussian":
                return self._joint(spec)
        raise InputError(
            "a constraint is a Gaussian, bifurcated or multivariate Gaussian, or a log-normal or Poisson pdf of a "
            "measured value whose median or mean is in proportion to a parameter"
        )

    def _joint(self, spec: Document) -> tuple[None, Document]:
        pairs = [self._pair(*pair) for pair in zip(spec["x"], spec["mean"], strict=True)]
        if not all(name for name, *_ in pairs):
            raise InputError("each component needs a free parameter")
        slopes = np.array([slope if first else -slope for *_, slope, first in pairs])
        covariance = np.array(map_leaves(self._number, spec["covariance"])) / np.outer(slopes, slopes)
        for (name, centre, *_), variance in zip(pairs, covariance.diagonal().tolist(), strict=True):
            self.add(
                {
                    "type": "gaussian",
                    "x": f"`{name}`",
                    "mean": centre,
                    "sigma": abs(variance) ** 0.5,
                    "name": spec.get("name", ""),
                }
            )
        self.correlations.append({"parameters": [name for name, *_ in pairs], "covariance": covariance.tolist()})
        return None, {}
