"""A decay as ROOT's HS3 has it: without mixing or an acceptance, under a sum of Gaussian and perfect resolutions."""

from collections.abc import Callable, Iterator
from typing import cast

from templfit.formats.hs3.compositions import MixtureModel
from templfit.formats.hs3.decays import DecayDist, DecayType, GaussModel, TruthModel
from templfit.formats.hs3.shapes import Distribution
from templfit.formats.rootgraph.resolutions import DECAY_SIDES, TRUTH_WEIGHT, Weighted, is_truth, shares
from templfit.formats.rootgraph.shapes import plain_argument
from templfit.formats.rootgraph.terms import NameOrNumber
from templfit.model.pdfs.builtin import Decay, Gaussian, Sum
from templfit.model.pdfs.node import PdfNode


def decay_entries(
    name: str,
    pdf: Decay,
    argument: Callable[[str], NameOrNumber],
    variable: Callable[[str], str],
    fresh: Callable[[str], str],
) -> list[Distribution]:
    """The resolution models and then the decay; nothing if HS3 cannot state it.

    ``argument`` writes a formula, ``variable`` one that should be a variable, and ``fresh`` gives a new name.
    """
    smearing = pdf.smearing or Gaussian.declared(x=pdf.x, mean=pdf.bias, sigma=pdf.resolution)
    weights, parts = zip(*_written_out("1", smearing), strict=True)
    is_plain = type(pdf) is Decay and pdf.acceptance is None and isinstance(plain_argument(pdf.term("x")), str)
    if not (is_plain and all(map(_is_model, parts))):
        return []
    t = str(argument(pdf.term("x").text))
    models: list[Distribution] = []
    for part in parts:
        label = fresh(part.name or f"{name}_resolution")
        if is_truth(part):
            models.append(TruthModel(label, t))
        else:
            models.append(GaussModel(label, t, variable(part.term("mean").text), variable(part.term("sigma").text)))
    if len(models) > 1:
        pairs = zip(weights, parts, strict=True)
        in_root = [f"{weight} / {TRUTH_WEIGHT}" if is_truth(part) else weight for weight, part in pairs]
        fractions = list(map(argument, shares(in_root, len(in_root))[:-1]))
        summands = [model.name for model in models]
        models.append(MixtureModel(fresh(f"{name}_resolutions"), summands, fractions, extended=False))
    decay_type = cast(DecayType, DECAY_SIDES.index(pdf.sides))
    return [*models, DecayDist(name, t, argument(pdf.term("tau").text), models[-1].name, decay_type)]


def _is_model(part: PdfNode) -> bool:
    """ROOT's perfect resolution has no bias."""
    return isinstance(part, Gaussian) and not (is_truth(part) and part.term("mean").constant != 0)


def _written_out(weight: str, resolution: PdfNode) -> Iterator[Weighted]:
    if not isinstance(resolution, Sum):
        yield weight, resolution
        return
    coefficients = [f"({term.text})" for term in resolution.terms]
    if resolution.recursive and not resolution.extended:
        rests = [f" * (1 - {fraction})" for fraction in coefficients]
        coefficients = [fraction + "".join(rests[:place]) for place, fraction in enumerate(coefficients)]
    for share, part in zip(shares(coefficients, len(resolution.pdfs)), resolution.pdfs, strict=True):
        yield from _written_out(f"{weight} * {share}", part)
