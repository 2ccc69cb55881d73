"""A decay_dist with its resolution model."""

from typing import Literal

from templfit.base.errors import InputError
from templfit.expression import quote
from templfit.formats.hs3.compositions import MixtureModel
from templfit.formats.hs3.contents import Contents
from templfit.formats.hs3.decoding import by_tag, decode_one_of, inside
from templfit.formats.hs3.shapes import Distribution, Parts
from templfit.formats.rootgraph.resolutions import DECAY_SIDES, Weighted, shares, smearing_arguments, truth
from templfit.formats.rootgraph.terms import NameOrNumber, argument, term
from templfit.model.pdfs.builtin import Decay, Gaussian
from templfit.model.pdfs.decays import MOST_RESOLUTIONS
from templfit.model.pdfs.node import PdfNode

DecayType = Literal[0, 1, 2]


class TruthModel(Distribution, tag="truth_model_function"):
    """A perfect resolution."""

    x: NameOrNumber


class GaussModel(Distribution, tag="gauss_model_function"):
    x: NameOrNumber
    mean: NameOrNumber
    sigma: NameOrNumber

    def node(self, parts: Parts) -> PdfNode:
        return Gaussian.declared(x=argument(self.x), mean=argument(self.mean), sigma=argument(self.sigma))


class DecayDist(Distribution, tag="decay_dist", rename="camel"):
    t: str
    tau: NameOrNumber
    resolution_model: str
    decay_type: DecayType

    def node(self, parts: Parts) -> PdfNode:
        smearing = smearing_arguments(self._resolutions(parts))
        return Decay.declared(x=quote(self.t), tau=argument(self.tau), sides=DECAY_SIDES[self.decay_type], **smearing)

    def _resolutions(self, parts: Parts) -> list[Weighted]:
        """The terms of its model."""
        found = []
        waiting = [("1", self.resolution_model)]
        for count, (weight, name) in enumerate(waiting):
            if count > MOST_RESOLUTIONS:
                raise InputError(f"its resolution has more parts than the limit of {MOST_RESOLUTIONS}")
            with inside(f"resolution model {name!r}"):
                model = _model_named(name, parts.functions.contents)
                if isinstance(model, MixtureModel):
                    inner = shares(list(map(term, model.coefficients or [])), len(model.summands))
                    waiting += zip((f"{weight} * {share}" for share in inner), model.summands, strict=True)
                elif model.x != self.t:
                    raise InputError(f"its variable {model.x!r} is not that of the decay")
                elif isinstance(model, GaussModel):
                    found.append((weight, model.node(parts)))
                else:
                    factor, exact = truth(quote(self.t))
                    found.append((f"{weight} * {factor}", exact))
        return found


Model = GaussModel | TruthModel | MixtureModel


def _model_named(name: str, contents: Contents) -> Model:
    return decode_one_of(contents.functions.get(name) or contents.distributions[name], _MODELS, "type")


_MODELS: dict[str, type[Model]] = by_tag(GaussModel, TruthModel, MixtureModel)
TYPES: tuple[type[Distribution], ...] = (GaussModel, DecayDist)
