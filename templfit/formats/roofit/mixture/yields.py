"""What the modifiers of a sample do, as formulas. An unbinned channel has no modifiers, so its yields say it."""

import math

from templfit.base.errors import InputError
from templfit.expression import quote, replace_names
from templfit.formats.rootgraph.interpolation import Variation, interpolated
from templfit.formats.rootgraph.terms import term
from templfit.model.modifiers import Formula, Modifier, NormFactor, NormSys
from templfit.model.samples import Sample

_LNN_SMOOTHING = 0.5
_ROUNDING = 1e-12
_COPY_DEPTH = 30  # of formulas in each other. Deeper copies are not recognised, which costs only time.


class YieldFormulas:
    """It adds the named formulas that its texts need to ``formulas``."""

    def __init__(self, formulas: dict[str, str]) -> None:
        self._formulas = formulas
        self._originals: dict[str, str] = {}
        self._by_meaning: dict[str, str] = {}
        self._bends: dict[tuple[str, float], str] = {}

    def text(self, name: str) -> str | None:
        return self._formulas.get(name)

    def without_copies(self, text: str, depth: int = _COPY_DEPTH) -> str:
        """With one name for formulas that say the same. text2workspace leaves renamed copies of functions."""
        return replace_names(text, lambda name: quote(self._original(name, depth)))

    def _original(self, name: str, depth: int) -> str:
        if name in self._formulas and name not in self._originals and depth:
            meaning = self.without_copies(self._formulas[name], depth - 1)
            self._originals[name] = self._by_meaning.setdefault(meaning, name)
        return self._originals.get(name, name)

    def named(self, stem: str, text: str) -> str:
        """A term for the text. A name that says the same already is used again."""
        name = stem
        while self._formulas.setdefault(name, text) != text:
            name += "_"
        return quote(name)

    def shift(self, parameter: str, down: float, up: float, radius: float, scale: float = 1.0) -> str:
        """Combine's smooth interpolation, which gives ``down`` and ``up`` where scale times the term is -1 and 1."""
        odd = f"{term(scale * (up - down) / 2)} * {parameter}"
        if abs(up + down) <= _ROUNDING * abs(up):
            return odd
        return f"{odd} + {term(scale * (up + down) / 2)} * {self._bend(parameter, radius / scale)}"

    def _bend(self, parameter: str, radius: float) -> str:
        """The size of a parameter, with its corner at 0 smoothed within the radius."""
        if (parameter, radius) not in self._bends:
            variation = Variation("polylinear", f"({parameter} / {radius!r})", repr(radius), repr(radius))
            stem = f"{parameter.strip('`')}#smoothed"
            self._bends[parameter, radius] = interpolated("0", [variation], lambda text: self.named(stem, text))
        return self._bends[parameter, radius]

    def scaling(self, sample: Sample) -> str:
        """The product of its modifiers."""
        exponents = [self._exponent(item) for item in sample.of_kind(NormSys) if item.interpolation == "smoothlog"]
        factors = [factor for modifier in sample.modifiers if (factor := self._factor(modifier))]
        if exponents:
            factors.append(f"exp({' + '.join(exponents)})")
        return " * ".join(factors) or "1"

    def _exponent(self, normsys: NormSys) -> str:
        down = math.log(normsys.data.lo)
        up = math.log(normsys.data.hi)
        return self.shift(quote(normsys.name), down, up, normsys.smoothing or _LNN_SMOOTHING)

    def _factor(self, modifier: Modifier) -> str | None:
        match modifier:
            case NormFactor():
                return quote(modifier.name)
            case Formula(data=str(text)):
                return f"({text})"
            case NormSys(interpolation="linear") if abs(modifier.data.hi + modifier.data.lo - 2) < _ROUNDING:
                return f"(1 + {term(modifier.data.hi - 1)} * {quote(modifier.name)})"
            case NormSys(interpolation="smoothlog"):
                return None
        raise InputError(f"the {modifier.kind} modifier {modifier.name!r} cannot act on a pdf")
