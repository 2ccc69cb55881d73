"""The changes that text2workspace.py's flags make to a card."""

from collections.abc import Sequence

from templfit.base.errors import InputError, choose, suggest
from templfit.formats.datacard.card import SHAPE_TYPES, Card
from templfit.formats.datacard.options import Adjustments
from templfit.formats.datacard.parse import parse_card
from templfit.formats.datacard.words import matches_any, regex
from templfit.model.measurements import Setting

_MORPHINGS = ("shape", "shape2", "shapeN", "shapeN2")


def adjusted_card(text: str, source: str, adjustments: Adjustments) -> Card:
    def is_excluded(name: str, _: str) -> bool:
        return matches_any(adjustments.excluded, name)

    card = parse_card(text, source, is_excluded, adjustments.checks_jmax)
    card.data_name = adjustments.data_name
    card.checks_rates = adjustments.checks_rates
    if adjustments.fixes_indices:
        card.frozen.update(card.discretes)
    gone = {words[0].removesuffix("[nofloat]") for words in card.set_aside}
    if adjustments.statistical_only:
        gone |= card.drop_constraints()
    for group in card.groups.values():
        group.members = [name for name in group.members if name not in gone]
    if choose("default morphing", adjustments.default_morphing, _MORPHINGS).startswith("shapeN"):
        for item in card.nuisances:
            item.is_logarithmic_by_default = item.kind in ("shape", "shape?", "shapeU")
    return card


def rescale_constraints(card: Card, settings: dict[str, Setting], adjustments: Adjustments) -> None:
    """Of several patterns that match a name, the last counts."""
    of_columns = [item.name for item in card.nuisances if item.kind == "lnN" or item.kind in SHAPE_TYPES]
    of_params = [line.name for line in card.params]
    factors = _by_name(of_columns, adjustments.widths) | _by_name(of_columns + of_params, adjustments.width_factors)
    for group, factor in adjustments.group_width_factors:
        if group not in card.groups:
            raise InputError(f"{card.source}: there is no group {group!r}{suggest(group, card.groups)}")
        factors |= dict.fromkeys(set(card.groups[group].members).intersection(of_columns + of_params), factor)
    for name, factor in factors.items():
        if not factor > 0:
            raise InputError(f"{card.source}: the width of {name!r} must be scaled by a number above 0")
        if name in settings and settings[name].constraint == "gaussian":
            settings[name] = _rescaled(settings[name], factor)


def _by_name(names: Sequence[str], factors: Sequence[tuple[str, float]]) -> dict[str, float]:
    return {name: factor for pattern, factor in factors for name in filter(regex(pattern).match, names)}


def _rescaled(setting: Setting, factor: float) -> Setting:
    """The range shrinks or grows with the constraint."""
    assert setting.auxdata and setting.sigmas and setting.bounds
    centre = setting.auxdata[0]
    ends = tuple(None if end is None else centre + factor * (end - centre) for end in setting.bounds[0])
    return setting.replace(
        sigmas=(setting.sigmas[0] * factor,),
        sigmas_low=(setting.sigmas_low[0] * factor,) if setting.sigmas_low else None,
        bounds=(ends,),
    )
