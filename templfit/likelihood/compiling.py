"""From a declared model, and the names that a user chooses in it, to a model."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from templfit.base.errors import InputError, announce, located, nearest
from templfit.base.lists import as_list
from templfit.base.memory import keep_heap
from templfit.likelihood.blinded import Blinded
from templfit.likelihood.counts import Bins
from templfit.likelihood.model import Model
from templfit.likelihood.parameters import Parameters
from templfit.likelihood.selection import Selection, select, selection_text
from templfit.model.declared_model import DeclaredModel

_MISSPELT = 0.82  # the likeness to a parameter's name from which an absent POI counts as a typo


def compile_model(
    declared: DeclaredModel,
    *,
    poi: str | Sequence[str] | None = None,
    mask: str | Sequence[str] = (),
    blind: str | Sequence[str] = (),
) -> Model:
    """The likelihood of ``declared``. ``Workspace.model`` explains the options."""
    keep_heap()
    source = declared.source
    parameters = _parameters(declared)
    bins = Bins.of(declared)
    unbinned = [channel.name for channel in declared.unbinned_channels]
    choices = {"mask": as_list(mask), "blind": as_list(blind)}
    blinded = Blinded.by_name(choices["blind"], parameters, bins, unbinned, source)
    blinded = replace(blinded, data=blinded.data | _declared_blinding(declared))
    masked = _declared_mask(declared) | select(choices["mask"], bins, unbinned, "channel", source)
    with located(source):
        pois = declared.pois if poi is None else _chosen_pois(as_list(poi), parameters)
        notes = _notes_on_absent(pois, declared, parameters)
    channels = {*bins.channels, *unbinned}
    for name in parameters.present(choices["blind"]):
        if name in channels:
            notes.append(f"{source}: {name!r} is both a channel and a parameter, and both are blinded; rename one")
    choices["blind"] = list(dict.fromkeys([*_declared_blind_names(declared), *choices["blind"]]))
    model = Model(
        declared,
        parameters,
        bins,
        pois=pois,
        mask=masked,
        blinded=blinded,
        choices={option: names for option, names in choices.items() if names},
        notes=notes,
        compile_alike=partial(compile_model, poi=poi, mask=mask, blind=blind),
    )
    announce(model.warnings[len(declared.warnings) :])
    return model


def compile_like(model: Model, declared: DeclaredModel) -> Model:
    """The likelihood of other samples in the same channels, with the same data masked and blinded."""
    parameters = _parameters(declared)
    blinded = Blinded(np.zeros(parameters.size, bool), model.blinded.data)
    return Model(
        declared,
        parameters,
        model.bins,
        pois=declared.pois,
        mask=model.mask,
        blinded=blinded,
        choices={},
        notes=(),
        compile_alike=partial(compile_like, model),
    )


def _parameters(declared: DeclaredModel) -> Parameters:
    groups = {}
    if plans := declared.declared.bin_errors.values():
        groups["autoMCStats"] = [item.name for plan in plans for item in plan.parameters]
    return Parameters(list(declared.declared.sets.values()), {**groups, **declared.groups})


def _declared_mask(declared: DeclaredModel) -> Selection:
    bins = np.concatenate([np.zeros(0, bool), *(channel.masked_bins for channel in declared.channels)])
    return Selection(bins, frozenset(channel.name for channel in declared.unbinned_channels if channel.masked))


def _declared_blinding(declared: DeclaredModel) -> Selection:
    return Selection(np.concatenate([np.zeros(0, bool), *(channel.blinded_bins for channel in declared.channels)]))


def _declared_blind_names(declared: DeclaredModel) -> list[str]:
    """As ``blind`` would name them, for results to state."""
    return [selection_text(channel.name, channel.blinded_bins) for channel in declared.channels if channel.blinded]


def _chosen_pois(names: Sequence[str], parameters: Parameters) -> tuple[str, ...]:
    pois = tuple(name for name in names if name)
    for name in pois:
        parameters.position(name)  # refuses what is not one parameter
    return pois


def _notes_on_absent(pois: Sequence[str], declared: DeclaredModel, parameters: Parameters) -> list[str]:
    """A POI that is absent is a typo if it looks like another parameter, and otherwise awaits a signal patch."""
    notes = []
    for name in pois:
        if parameters.find(name) is not None:
            parameters.position(name)  # refuses a set of several
            continue
        if name in declared.declared.formulas:
            notes.append(f"{declared.source}: the POI {name!r} is a named formula, so tests need another POI")
            continue
        has_setting = name in declared.unused_settings()
        if not has_setting and (meant := nearest(name, parameters.sizes, _MISSPELT)):
            raise InputError(f"the POI {name!r} is not a parameter; did you mean {meant!r}?")
        notes.append(f"{declared.source}: no modifier uses the POI {name!r}, so this is a background-only model")
    return notes
