"""An uncertainty on the size of a sample."""

from collections.abc import Sequence

from templfit.base.errors import InputError
from templfit.model.effects import LOGARITHMIC, Interpolation, NormVariations
from templfit.model.modifiers.modifier import Template
from templfit.model.modifiers.variations import Variation, positions_by_curve
from templfit.model.parts import Number, Part, table_of


class NormSysData(Part, frozen=True, kw_only=True, gc=False):
    hi: Number
    lo: Number


class NormSys(Variation, frozen=True, kw_only=True):
    """A factor on the sample, which is hi at +1 sigma and lo at -1 sigma."""

    data: NormSysData

    @property
    def curve(self) -> Interpolation:
        return Interpolation(self.interpolation or "polyexp", self.smoothing)

    def effect(self, template: Template) -> NormVariations:
        return norm_variations([self])

    def check(self, template: Template) -> str | None:
        if self.data.hi > 0 and self.data.lo > 0:
            return None
        if self.curve.scheme not in LOGARITHMIC:
            return None
        least = min(self.data.hi, self.data.lo)
        if least < 0:
            raise InputError(f"the factor {least:g} is negative; hi and lo are factors, such as 1.1 and 0.9")
        return "a normsys factor of 0 removes the sample at one sigma"


def norm_variations(modifiers: Sequence[NormSys]) -> NormVariations:
    """The effect of many at once."""
    ups = [modifier.data.hi for modifier in modifiers]
    downs = [modifier.data.lo for modifier in modifiers]
    sides = table_of([ups, downs], len(modifiers))
    names = tuple([modifier.name for modifier in modifiers])
    return NormVariations(names, sides[0], sides[1], positions_by_curve(modifiers))
