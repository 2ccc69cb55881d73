"""Opening saved results of every kind."""

from templfit.base import jsontext
from templfit.base.files import PathLike, display_name
from templfit.base.jsontext import Json
from templfit.infer import saved
from templfit.infer.result import Result

_KINDS = {**saved.KINDS, "simplified": "workspace.simplify.SimplifiedResult"}


def load_result(path: PathLike) -> Result:
    """A result that ``save`` or the command wrote to ``path``.

    >>> model = templfit.load("examples/search.json").model()
    >>> templfit.fit(model).save("fit.json")
    >>> mu = templfit.load_result("fit.json").values["mu"]
    """
    return result_from(jsontext.read(path), display_name(path))


def result_from(document: Json, source: str) -> Result:
    return saved.result_from(document, source, _KINDS)
