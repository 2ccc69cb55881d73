"""A decay_dist with its resolution model."""

from collections.abc import Iterator
from typing import Literal

from templfit.base.errors import InputError
from templfit.expression import quote
from templfit.formats.hs3.compositions import MixtureModel
from templfit.formats.hs3.contents import Contents
from templfit.formats.hs3.decoding import by_tag, decode_one_of, inside
from templfit.formats.hs3.entries import Variable
from templfit.formats.hs3.shapes import Distribution, Parts
from templfit.formats.rootgraph.shapes import in_proportion
from templfit.formats.rootgraph.terms import NameOrNumber, all_weights, argument, term
from templfit.formats.rootgraph.variables import Span
from templfit.model.pdfs.builtin import Decay, Gaussian
from templfit.model.pdfs.node import PdfNode

_SIDES = ("positive", "both", "negative")  # by decayType
_DIRECTIONS = {"positive": (1,), "both": (1, -1), "negative": (-1,)}
_LARGEST_EXPONENT = 700  # Beyond it exp overflows, where the erfc beside it is 0.


class TruthModel(Distribution, tag="truth_model_function"):
    """A perfect resolution."""

    x: NameOrNumber

    def smearing(self) -> dict[str, str | float]:
        return {}

    def share_before(self, end: float, tau: str, direction: int) -> str:
        """Of a decay in one direction, the share that comes before ``end``, seen along that direction."""
        return f"(1 - exp(-{term(max(direction * end, 0))} / {tau}))"


class GaussModel(Distribution, tag="gauss_model_function"):
    x: NameOrNumber
    mean: NameOrNumber
    sigma: NameOrNumber

    def node(self, parts: Parts) -> PdfNode:
        return Gaussian.declared(x=argument(self.x), mean=argument(self.mean), sigma=argument(self.sigma))

    def smearing(self) -> dict[str, str | float]:
        return {"bias": argument(self.mean), "resolution": argument(self.sigma)}

    def share_before(self, end: float, tau: str, direction: int) -> str:
        sigma = term(self.sigma)
        time = f"({term(direction)} * ({term(end)} - {term(self.mean)}))"
        exponent = f"min(({sigma} / {tau})^2 / 2 - {time} / {tau}, {_LARGEST_EXPONENT})"
        tail = f"exp({exponent}) * erfc(({sigma} / {tau} - {time} / {sigma}) / sqrt(2))"
        return f"(erfc(-{time} / {sigma} / sqrt(2)) - {tail}) / 2"


Resolution = TruthModel | GaussModel


class DecayDist(Distribution, tag="decay_dist", rename="camel"):
    t: str
    tau: NameOrNumber
    resolution_model: str
    decay_type: Literal[0, 1, 2]

    def node(self, parts: Parts) -> PdfNode:
        functions = parts.functions
        weighted = list(self._resolutions(functions.contents, self.resolution_model))
        decay = {"x": quote(self.t), "tau": argument(self.tau), "sides": _SIDES[self.decay_type]}
        pdfs: list[PdfNode] = [Decay.declared(**decay, **model.smearing()) for _, model in weighted]
        if len(pdfs) == 1:
            return pdfs[0]
        # The mixture is normalised as a whole, so each part counts with as much of it as lies in the range.
        span = functions.analysis.span(parts.axes.get(self.t, Variable(self.t)))
        shares = [f"{weight} * ({self._integral(model, span)})" for weight, model in weighted]
        return in_proportion(pdfs, [functions.graph.define(self.name, share) for share in shares])

    def _resolutions(self, contents: Contents, name: str) -> Iterator[tuple[str, Resolution]]:
        """The Gaussian and perfect resolutions in a model, each after its weight."""
        entry = contents.functions.get(name) or contents.distributions[name]
        with inside(f"resolution model {name!r}"):
            model = decode_one_of(entry, _RESOLUTIONS, "type")
            if isinstance(model, MixtureModel):
                weights = all_weights(map(term, model.coefficients or []), len(model.summands))
                for weight, summand in zip(weights, model.summands, strict=True):
                    for inner, part in self._resolutions(contents, summand):
                        yield f"{weight} * {inner}", part
            elif model.x == self.t:
                yield "1", model
            else:
                raise InputError(f"its variable {model.x!r} is not that of the decay")

    def _integral(self, model: Resolution, span: Span) -> str:
        """Of the smeared decay over the range, in units of tau."""
        low, high = span
        tau = term(self.tau)
        return " + ".join(
            f"{term(sign)} * ({model.share_before(high, tau, sign)} - {model.share_before(low, tau, sign)})"
            for sign in _DIRECTIONS[_SIDES[self.decay_type]]
        )


_RESOLUTIONS: dict[str, type[Resolution | MixtureModel]] = by_tag(GaussModel, TruthModel, MixtureModel)
TYPES: tuple[type[Distribution], ...] = (GaussModel, DecayDist)
