"""A workspace at another luminosity."""

import math
from typing import Any

from templfit.base.checks import check_number
from templfit.base.jsontext import Document
from templfit.model.declared_model import SomeModel


def scale(workspace: SomeModel, factor: float, *, more_mc: bool = False) -> SomeModel:
    """Every yield and count times ``factor``. The scaled counts are not real data: use Asimov data for projections.

    Relative MC errors stay as they are, or with ``more_mc`` shrink as if the MC samples grew by the same factor.

    >>> workspace = templfit.load("examples/search.json")
    >>> future = templfit.scale(workspace, 3).model()
    """
    factor = check_number("the factor", factor, 0)
    on_errors = math.sqrt(factor) if more_mc else factor

    def times(data: Any, by: float = factor) -> Any:
        return [times(item, by) for item in data] if isinstance(data, list) else data * by

    def modifier(spec: Document) -> Document:
        if spec["type"] in ("staterror", "shapesys"):
            return {**spec, "data": times(spec["data"], on_errors)}
        if spec["type"] in ("histosys", "morph"):
            return {
                **spec,
                "data": {key: value if key == "points" else times(value) for key, value in spec["data"].items()},
            }
        return spec

    def sample(spec: Document) -> Document:
        factors = {"data": factor, "total": factor, "floor": factor, "errors": on_errors}
        scaled = {key: times(spec[key], by) for key, by in factors.items() if key in spec}
        return {**spec, **scaled, "modifiers": list(map(modifier, spec["modifiers"]))}

    document = workspace.document
    channels = [{**channel, "samples": list(map(sample, channel["samples"]))} for channel in document["channels"]]
    observations = [
        {**item, "data": times(item["data"])}
        | ({"errors": times(item["errors"], math.sqrt(factor))} if "errors" in item else {})
        for item in document["observations"]
    ]
    unbinned = {"unbinned": [{**spec, "scale": spec.get("scale", 1) * factor} for spec in workspace.unbinned]}
    return workspace.derive(
        {**document, "channels": channels, "observations": observations, **(unbinned if workspace.unbinned else {})},
        f"{workspace.source} times {factor:g}",
    )
