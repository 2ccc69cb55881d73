"""Combine's RooParametricHist as a template with a formula for each bin."""

from collections.abc import Sequence
from typing import NamedTuple

from templfit.base.arrays import Array
from templfit.formats.roofit.mixture.yields import YieldFormulas
from templfit.model.modifiers import Formula, Modifier, NormFactor
from templfit.model.samples import Sample


class BinShifts(NamedTuple):
    """What a parameter adds to each bin, where ``scale`` times it is -1 and 1."""

    parameter: str  # a term
    down: Array
    up: Array
    radius: float
    scale: float = 1.0


def parametric_sample(
    channel: str, sample: Sample, bins: Sequence[str], shifts: Sequence[BinShifts], formulas: YieldFormulas
) -> Sample:
    """``sample`` has the rate and the modifiers that scale it. ``bins`` are terms, and give only the shape."""
    stem = f"{channel}_{sample.name}"
    contents = [_shifted(content, position, shifts, formulas) for position, content in enumerate(bins)]
    modifiers = list(sample.modifiers)
    total = " + ".join(contents)
    if norm := next((modifier for modifier in modifiers if _is_sum(modifier, total, formulas)), None):
        modifiers.remove(norm)  # The two sums cancel, and each bin is left with its own parameters.
    else:
        modifiers.append(Formula(name=f"{stem}_share", data=f"1 / {formulas.named(f'{stem}#sum', total)}"))
    per_bin = Formula(name=f"{stem}_bins", data=tuple(contents))
    return sample.replace(data=sample.data * len(bins), modifiers=(per_bin, *modifiers))


def _shifted(content: str, position: int, shifts: Sequence[BinShifts], formulas: YieldFormulas) -> str:
    """Each shift is a factor of 1 + shift / content."""
    texts = [
        formulas.shift(item.parameter, float(item.down[position]), float(item.up[position]), item.radius, item.scale)
        for item in shifts
        if item.down[position] or item.up[position]
    ]
    if not texts:
        return content
    first, *others = texts
    return " * ".join([f"({content} + {first})", *(f"(1 + ({text}) / {content})" for text in others)])


def _is_sum(modifier: Modifier, total: str, formulas: YieldFormulas) -> bool:
    text = formulas.text(modifier.name) if isinstance(modifier, NormFactor) else None
    return text is not None and _summands(formulas.without_copies(text)) == _summands(formulas.without_copies(total))


def _summands(text: str) -> list[str]:
    return sorted(part.strip() for part in text.split("+"))
