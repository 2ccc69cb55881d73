"""Putting a workspace in order."""

from collections.abc import Iterable

from templfit.base.jsontext import Document
from templfit.edit.editing import with_config
from templfit.model.declared_model import SomeModel


def sort(workspace: SomeModel) -> SomeModel:
    """Everything in order of name, as ``pyhf sort`` does.

    >>> workspace = templfit.load("examples/search.json")
    >>> digest = templfit.sort(workspace).digest()
    """

    def ordered(items: Iterable[Document]) -> list[Document]:
        return sorted(items, key=lambda item: (item["name"], item.get("type", "")))

    document = workspace.document
    channels = (
        {
            **channel,
            "samples": ordered({**sample, "modifiers": ordered(sample["modifiers"])} for sample in channel["samples"]),
        }
        for channel in document["channels"]
    )
    measurements = (
        with_config(item, {"parameters": ordered(item["config"]["parameters"])}) for item in document["measurements"]
    )
    parts = {"channels": channels, "measurements": measurements, "observations": document["observations"]}
    parts |= {"unbinned": workspace.unbinned} if workspace.unbinned else {}
    return workspace.derive({**document, **{key: ordered(items) for key, items in parts.items()}})
