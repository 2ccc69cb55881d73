"""The result of an earlier fit as a constraint on the parameters of a combination."""

import math
from collections.abc import Sequence
from dataclasses import replace

import msgspec

from templfit.base.errors import InputError, suggest
from templfit.base.schema import check_schema
from templfit.edit.combine import Additions
from templfit.edit.editing import names_of
from templfit.formats.sources import read_json
from templfit.model.declared_model import DeclaredModel
from templfit.model.measurements import Correlation, Setting


class _Covariance(msgspec.Struct):
    parameters: list[str]
    lower_triangle: list[list[float | None]]


class _SavedFit(msgspec.Struct):
    """What is needed of a result. A blinded value is None."""

    mle_parameters: dict[str, list[float | None]]
    covariance: _Covariance


def with_fit_as_constraint(
    added: Additions, result: object, chosen: Sequence[str], parts: Sequence[DeclaredModel]
) -> Additions:
    """A joint Gaussian, which replaces the parameters' separate constraints, since the fit already holds those.

    ``result`` is a fit, its JSON or a path. Unless some are ``chosen``, it constrains all the parameters that it can.
    """
    fit, source = _read_fit(result)
    values = _scalar_values(fit)
    present = {name for part in parts for name in part.declared.sets}.union(names_of(added.settings))
    names = chosen or [name for name in values if name in present]
    if not names:
        raise InputError(f"{source}: the fit shares no scalar parameter with the inputs")
    for name in names:
        if name not in values:
            cause = f"the fit has no value and error for the scalar parameter {name!r}{suggest(name, values)}"
            raise InputError(f"{source}: {cause}")
    covariance = _covariance_of(names, fit.covariance, source)

    settings = {setting.name: setting for setting in added.settings}
    for row, name in enumerate(names):
        stated = settings.get(name, Setting(name=name))
        sigma = math.sqrt(covariance[row][row])
        settings[name] = stated.replace(constraint="gaussian", auxdata=(values[name],), sigmas=(sigma,))
    block = Correlation(parameters=tuple(names), covariance=covariance)
    return replace(added, settings=list(settings.values()), correlations=[*added.correlations, block])


def _read_fit(result: object) -> tuple[_SavedFit, str]:
    document, source = read_json(result.to_dict() if hasattr(result, "to_dict") else result, "the fit result")
    check_schema(document, "result", source)
    match document:
        case {"result": "fit", "covariance": dict()}:
            try:
                return msgspec.convert(document, _SavedFit), source
            except msgspec.ValidationError as error:
                raise InputError(f"{source}: {error}") from None
    raise InputError(f"{source}: a constraint needs the result of a fit")


def _scalar_values(fit: _SavedFit) -> dict[str, float]:
    """Of the parameters in the covariance. It has a per-bin parameter only by labels, under which no value is saved."""
    values = {}
    for name in fit.covariance.parameters:
        match fit.mle_parameters.get(name):
            case [float() as value]:
                values[name] = value
    return values


def _covariance_of(names: Sequence[str], saved: _Covariance, source: str) -> tuple[tuple[float, ...], ...]:
    positions = {name: position for position, name in enumerate(saved.parameters)}
    if [len(row) for row in saved.lower_triangle] != list(range(1, len(saved.parameters) + 1)):
        raise InputError(f"{source}: the covariance is not a lower triangle with a row for each parameter")

    def entry(first: str, second: str) -> float:
        column, row = sorted((positions[first], positions[second]))
        value = saved.lower_triangle[row][column]
        if value is None or (first == second and value < 0):
            raise InputError(f"{source}: the fit has no usable covariance of {first!r} and {second!r}")
        return value

    return tuple(tuple(entry(first, second) for second in names) for first in names)
