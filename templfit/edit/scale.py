"""A workspace at another luminosity."""

import math

from templfit.base.checks import check_number
from templfit.edit.editing import listed_like
from templfit.model.channels import Observation
from templfit.model.declared_model import SomeModel
from templfit.model.parts import times
from templfit.model.samples import Sample


def scale(workspace: SomeModel, factor: float, *, more_mc: bool = False) -> SomeModel:
    """Every yield and count times ``factor``. The scaled counts are not real data: use Asimov data for projections.

    Relative MC errors stay as they are, or with ``more_mc`` shrink as if the MC samples grew by the same factor.

    >>> workspace = templfit.load("examples/search.json")
    >>> future = templfit.scale(workspace, 3).model()
    """
    factor = check_number("the factor", factor, 0)
    on_errors = math.sqrt(factor) if more_mc else factor
    declaration = workspace.declaration
    binned = [
        channel.replace(samples=tuple(_scaled_sample(sample, factor, on_errors) for sample in channel.samples))
        for channel in declaration.channels
    ]
    unbinned = [channel.replace(scale=(channel.scale or 1) * factor) for channel in declaration.unbinned]
    scaled = declaration.replace(
        channels=tuple(binned),
        unbinned=listed_like(declaration.unbinned, unbinned),
        observations=tuple(_scaled_observation(observation, factor) for observation in declaration.observations),
    )
    if workspace.figures.luminosity is not None:
        scaled = scaled.replace(figures=workspace.figures.replace(luminosity=workspace.figures.luminosity * factor))
    return workspace.derive(scaled, f"{workspace.source} times {factor:g}")


def _scaled_sample(sample: Sample, on_yields: float, on_errors: float) -> Sample:
    return sample.replace(
        data=times(sample.data, on_yields),
        errors=None if sample.errors is None else times(sample.errors, on_errors),
        total=None if sample.total is None else sample.total * on_yields,
        floor=None if sample.floor is None else sample.floor * on_yields,
        modifiers=tuple([modifier.scaled(on_yields, on_errors) for modifier in sample.modifiers]),
    )


def _scaled_observation(observation: Observation, factor: float) -> Observation:
    errors = None if observation.errors is None else times(observation.errors, math.sqrt(factor))
    return observation.replace(data=times(observation.data, factor), errors=errors)
