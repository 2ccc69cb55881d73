"""The scale of a sample as one formula, for terms that need it outside the bins."""

from collections.abc import Sequence

from templfit.base.arrays import Array
from templfit.expression import Expression, parse, quote
from templfit.expression.tree import Step
from templfit.likelihood.binned.curves import factor_curves, radius_of
from templfit.model.effects import Effect, Factor, FormulaFactors, NormVariations

# The places of a curve's terms: its polynomial inside the radius, and its slopes outside.
_INSIDE = slice(1, 7)
_LEFT_SLOPE = 8
_RIGHT_SLOPE = 10


def scale_of(events: float, effects: Sequence[Effect]) -> Expression:
    """``events`` times those of the effects that scale the whole sample."""
    factors: list[Expression] = []
    for effect in effects:
        match effect:
            case Factor(name):
                factors.append(parse(quote(name)))
            case FormulaFactors([formula]):
                factors.append(formula)
            case NormVariations():
                factors += map(parse, _norm_factors(effect))
    steps: list[Step] = [("number", events)]
    for factor in factors:
        steps += factor.steps
        steps.append(("apply", "*"))
    return Expression(tuple(steps))


def _norm_factors(norms: NormVariations) -> list[str]:
    factors = []
    exponents = []
    for interpolation, positions in norms.interpolations.items():
        curves = factor_curves(interpolation.scheme, radius_of(interpolation), norms.hi[positions], norms.lo[positions])
        for position, terms in zip(positions.tolist(), curves.terms, strict=True):
            t = quote(norms.names[position])
            if terms[_LEFT_SLOPE] == terms[_RIGHT_SLOPE] and curves.is_log_inside:
                exponents.append(f"{terms.item(_RIGHT_SLOPE)!r} * {t}")
                continue
            inside, outside = _parts(t, terms, radius_of(interpolation))
            if curves.is_log_inside:
                exponents += [inside, outside]
            elif curves.is_log_outside:
                factors.append(inside)
                exponents.append(outside)
            else:
                factors.append(f"{inside} + {outside}")
    return [*factors, f"exp({' + '.join(exponents)})"] if exponents else factors


def _parts(t: str, terms: Array, radius: float) -> tuple[str, str]:
    """A curve up to the radius, and what it gains beyond. Neither has a comparison, which would count as a jump."""
    left = f"{terms.item(_LEFT_SLOPE)!r} * (min({t}, {-radius!r}) + {radius!r})"
    right = f"{terms.item(_RIGHT_SLOPE)!r} * (max({t}, {radius!r}) - {radius!r})"
    inside = [repr(terms.item(0))]
    if radius:
        u = f"max(min({t} / {radius!r}, 1), -1)"
        coefficients = enumerate((radius * terms[_INSIDE]).tolist(), 1)
        inside += [" * ".join([repr(size), *[u] * power]) for power, size in coefficients if size]
    return " + ".join(inside), f"{left} + {right}"
