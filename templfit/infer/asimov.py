"""Data that equal the prediction."""

from dataclasses import replace

from templfit.base.errors import InputError
from templfit.infer.blinding import pose
from templfit.infer.options import FitOptions, Fixed, Start
from templfit.infer.settings import Bounds, Values
from templfit.infer.verb import verb
from templfit.likelihood.data import Data, DataLike
from templfit.likelihood.model import Model


@verb
def asimov(
    model: Model,
    values: Values | None = None,
    *,
    postfit: bool = False,
    auxiliary: bool = True,
    data: DataLike = None,
    poi: str | None = None,
    fixed: Fixed = None,
    start: Start = None,
    bounds: Bounds | None = None,
    optimizer: str = "newton",
    restarts: int = 0,
) -> Data:
    """Data equal to the prediction, auxiliary data included, to pass as ``data=``.

    Args:
        model: From ``Workspace.model``.
        values: Of parameters, by name.
        postfit: Whether the other parameters are fitted to the data. Otherwise they keep their initial values.
        auxiliary: Whether the constraints move to these values. Otherwise they keep their data.

    >>> model = templfit.load("examples/search.json").model()
    >>> expected = templfit.significance(model, data=templfit.asimov(model, {"mu": 1}))
    """
    problem = pose(model, FitOptions(data, poi, fixed, start, bounds, optimizer, restarts))
    values = values or {}
    x = problem.point(values)
    if postfit:
        named = model.parameters.positions(values)
        x = problem.fitted_at(named, x[named])
    kind = "post-fit Asimov" if postfit else "pre-fit Asimov"
    label = ", ".join([kind, *(f"{name} = {value}" for name, value in values.items())])
    expected = replace(model.expected(x[None]), label=label)
    if not auxiliary:
        expected = replace(expected, auxiliary=problem.data.auxiliary)
    try:
        return model.data(expected)
    except InputError as error:
        raise InputError(f"{model.source}: there are no Asimov data at these values: {error}") from None
