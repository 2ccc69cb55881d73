"""What ROOT's resolution models mean for a decay."""

from collections.abc import Sequence

from templfit.formats.rootgraph.shapes import in_proportion
from templfit.formats.rootgraph.terms import all_weights
from templfit.model.pdfs.builtin import Gaussian
from templfit.model.pdfs.node import PdfNode

DECAY_SIDES = ("positive", "both", "negative")  # by ROOT's DecayType
# ROOT gives a decay twice its area under any other model than the truth, and fitted fractions allow for that.
TRUTH_WEIGHT = 0.5

Weighted = tuple[str, PdfNode]  # a resolution after the formula of its weight


def is_truth(resolution: PdfNode) -> bool:
    return isinstance(resolution, Gaussian) and resolution.term("sigma").constant == 0


def truth(x: str | float) -> Weighted:
    return str(TRUTH_WEIGHT), Gaussian.declared(x=x, mean=0.0, sigma=0.0)


def shares(coefficients: Sequence[str], count: int) -> list[str]:
    """Of the models in a sum, whose last coefficient may be left out."""
    weights = all_weights(coefficients, count)
    total = " + ".join(weights)
    return weights if len(coefficients) < count else [f"{weight} / ({total})" for weight in weights]


def smearing_arguments(resolutions: Sequence[Weighted]) -> dict[str, object]:
    """Those of a decay."""
    smearing = in_proportion([pdf for _, pdf in resolutions], [weight for weight, _ in resolutions])
    if isinstance(smearing, Gaussian):
        return {"bias": smearing.mean, "resolution": smearing.sigma}
    return {"smearing": smearing}
