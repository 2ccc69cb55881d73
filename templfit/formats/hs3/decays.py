"""A decay_dist with its resolution model."""

from collections.abc import Iterator

from templfit.base.errors import InputError, choose
from templfit.base.jsontext import Document
from templfit.expression import quote
from templfit.formats.hs3.contents import RESOLUTION_MODELS, Contents
from templfit.formats.hs3.entries import argument, check_keys, inside, term, type_of
from templfit.formats.hs3.functions import Functions, all_weights

_SIDES = {"0": "positive", "1": "both", "2": "negative"}  # by decayType
_DIRECTIONS = {"positive": (1,), "both": (1, -1), "negative": (-1,)}
_LARGEST_EXPONENT = 700  # beyond it exp overflows, where the erfc beside it is 0


def smeared_decay(functions: Functions, entry: Document, axis: Document) -> Document:
    sides = _SIDES[choose("decayType", str(entry["decayType"]), _SIDES)]
    decay = {"type": "decay", "x": quote(entry["t"]), "tau": argument(entry["tau"]), "sides": sides}
    parts = list(_simple_models(functions.contents, entry["resolutionModel"], entry["t"]))
    pdfs = [decay | _smearing(model) for _, model in parts]
    if len(pdfs) == 1:
        return pdfs[0]
    # The mixture is normalised as a whole, so each part counts with as much of it as lies in the range.
    span = functions.analysis.span(axis)
    shares = [
        functions.graph.define(entry["name"], f"{weight} * ({_inside(model, term(entry['tau']), sides, span)})")
        for weight, model in parts
    ]
    return {"type": "sum", "pdfs": pdfs, "fractions": [f"{share} / ({' + '.join(shares)})" for share in shares[:-1]]}


def _simple_models(contents: Contents, name: str, variable: str) -> Iterator[tuple[str, Document]]:
    """The Gaussian and perfect resolutions in a model, each after its weight."""
    model = contents.entry("functions" if name in contents.functions else "distributions", name)
    with inside(f"resolution model {name!r}"):
        kind = choose("type", type_of(model), RESOLUTION_MODELS)
        if kind == "mixture_model":
            check_keys(model, ("name", "type", "summands", "coefficients", "extended"))
            weights = all_weights(model["coefficients"], len(model["summands"]))
            for weight, summand in zip(weights, model["summands"], strict=True):
                for inner, part in _simple_models(contents, summand, variable):
                    yield f"{weight} * {inner}", part
            return
        check_keys(model, ("name", "type", "x", *(("mean", "sigma") if kind == "gauss_model_function" else ())))
        if model["x"] != variable:
            raise InputError(f"its variable {model['x']!r} is not that of the decay")
        yield "1", model


def _smearing(model: Document) -> Document:
    if model["type"] == "truth_model_function":
        return {}
    return {"bias": argument(model["mean"]), "resolution": argument(model["sigma"])}


def _inside(model: Document, tau: str, sides: str, span: tuple[float, float]) -> str:
    """The integral of a smeared decay over the range, in units of tau."""
    low, high = span
    return " + ".join(
        f"{term(sign)} * ({_below(model, tau, sign, high)} - {_below(model, tau, sign, low)})"
        for sign in _DIRECTIONS[sides]
    )


def _below(model: Document, tau: str, direction: int, end: float) -> str:
    """The share of a decay in one direction that comes before ``end``, seen along that direction."""
    if model["type"] == "truth_model_function":
        return f"(1 - exp(-{term(max(direction * end, 0))} / {tau}))"
    sigma = term(model["sigma"])
    time = f"({term(direction)} * ({term(end)} - {term(model['mean'])}))"
    exponent = f"min(({sigma} / {tau})^2 / 2 - {time} / {tau}, {_LARGEST_EXPONENT})"
    tail = f"exp({exponent}) * erfc(({sigma} / {tau} - {time} / {sigma}) / sqrt(2))"
    return f"(erfc(-{time} / {sigma} / sqrt(2)) - {tail}) / 2"
