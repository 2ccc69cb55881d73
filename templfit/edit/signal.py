"""A new signal for a workspace that has only the background."""

from collections.abc import Mapping

from numpy.typing import ArrayLike

from templfit.base.checks import check_number
from templfit.base.errors import InputError, listing, located
from templfit.edit.editing import samples_of
from templfit.edit.yields import as_numbers, binned_channel, check_yields
from templfit.model.channels import Channel
from templfit.model.declared_model import DeclaredModel, SomeModel
from templfit.model.modifiers import Lumi, Modifier, NormFactor, NormSys
from templfit.model.modifiers.lumi import LUMI
from templfit.model.modifiers.normsys import NormSysData
from templfit.model.samples import Sample
from templfit.model.signals import dependents, is_signal

SIGNAL = "signal"
_USUAL_POI = "mu"


def add_signal(
    workspace: SomeModel,
    yields: Mapping[str, ArrayLike],
    *,
    uncertainty: float | None = None,
    name: str = SIGNAL,
    poi: str | None = None,
) -> SomeModel:
    """The workspace with a sample that has these yields, by channel, and is scaled by the POI.

    Args:
        workspace: One in which the POI scales no sample yet.
        yields: For each bin of the channels that have any signal.
        uncertainty: Relative, and common to all bins: 0.2 adds a normsys of 1.2 and 0.8, named "NAME_uncertainty".
        name: Of the sample. It also gets the lumi modifier, if other samples have that.
        poi: By default the measurement's, or else "mu".

    >>> background = templfit.prune(templfit.load("examples/search.json"), samples="signal")
    >>> search = templfit.add_signal(background, {"signal_region": [0, 0, 1, 3, 9, 6, 1]}, uncertainty=0.2)
    """
    with located(workspace.source):
        if not yields:
            raise InputError("a signal needs yields in at least one channel")
        strength = signal_strength(workspace, poi)
        if scaled := scaled_samples(workspace, strength):
            raise InputError(f"{strength!r} already scales {listing(scaled)}; prune that, or name another POI")
        modifiers = _modifiers(workspace, name, strength, uncertainty)
        changed = {key: _with_sample(binned_channel(workspace, key), name, yields[key], modifiers) for key in yields}
    declaration = workspace.declaration
    chosen = workspace.chosen
    if workspace.pois != (strength,):
        chosen = chosen.replace(config=chosen.config.replace(poi=strength))
    return workspace.derive(
        declaration.replace(
            channels=tuple(changed.get(channel.name, channel) for channel in declaration.channels),
            measurements=tuple(chosen if item.name == chosen.name else item for item in declaration.measurements),
        )
    )


def signal_strength(workspace: DeclaredModel, poi: str | None) -> str:
    if poi:
        return poi
    if len(workspace.pois) > 1:
        raise InputError(f"the measurement has the POIs {listing(workspace.pois)}; choose one with poi= or --poi")
    return workspace.pois[0] if workspace.pois else _USUAL_POI


def scaled_samples(workspace: DeclaredModel, poi: str) -> list[str]:
    """The names of those that depend on the POI."""
    names = dependents(workspace, [poi])
    samples = samples_of(workspace.channels)
    return list(dict.fromkeys(sample.name for sample in samples if is_signal(sample.replace(signal=None), names)))


def _modifiers(workspace: DeclaredModel, name: str, poi: str, uncertainty: float | None) -> tuple[Modifier, ...]:
    parameters = workspace.declared.sets
    modifiers: list[Modifier] = [NormFactor(name=poi, data=None)]
    if LUMI in parameters and parameters[LUMI].types == (Lumi.kind,):
        modifiers.append(Lumi(name=LUMI, data=None))
    if uncertainty:
        check_number("the signal's relative uncertainty", uncertainty, 0, 1)
        nuisance = f"{name}_uncertainty"
        if nuisance in parameters:
            raise InputError(f"there is already a parameter {nuisance!r}; give the signal another name")
        modifiers.append(NormSys(name=nuisance, data=NormSysData(hi=1 + uncertainty, lo=1 - uncertainty)))
    return tuple(modifiers)


def _with_sample(channel: Channel, name: str, given: ArrayLike, modifiers: tuple[Modifier, ...]) -> Channel:
    with located(f"channel {channel.name!r}"):
        yields = as_numbers(given)
        check_yields(yields, channel.bins)
    sample = Sample(name=name, data=tuple(yields.tolist()), modifiers=modifiers)
    return channel.replace(samples=(*channel.samples, sample))
