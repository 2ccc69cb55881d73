"""Simulated data in files. They go by the names of channels and parameters, so another model can read them."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import msgspec
import numpy as np

from templfit.base import jsontext
from templfit.base.arrays import Array
from templfit.base.errors import InputError, listing, located
from templfit.base.files import PathLike, display_name, read_text
from templfit.base.jsontext import JsonObject
from templfit.likelihood.auxiliary import Subject
from templfit.likelihood.data import Data
from templfit.likelihood.layout import Binning, Layout
from templfit.likelihood.model import Model

_Numbers = list[float]


class _Bins(msgspec.Struct, forbid_unknown_fields=True):
    edges: list[_Numbers]
    counts: list[_Numbers]  # of each data set


class _Events(msgspec.Struct, forbid_unknown_fields=True):
    columns: dict[str, _Numbers]
    is_weighted: bool  # The weights of Asimov data do not vary by chance.


class _Auxiliary(msgspec.Struct, forbid_unknown_fields=True):
    subject: Subject
    preferred: _Numbers  # the parameter's value, for each data set


class _Document(msgspec.Struct, forbid_unknown_fields=True):
    templfit_data: Literal[1]
    labels: list[str]
    binned: dict[str, _Bins]
    unbinned: dict[str, list[_Events]]
    auxiliary: list[_Auxiliary]


def save_data(datasets: Data | Sequence[Data], path: PathLike) -> None:
    """Write toys or Asimov data of one model as JSON.

    >>> model = templfit.load("examples/search.json").model()
    >>> templfit.save_data(templfit.generate(model, toys=5), "toys.json")
    """
    jsontext.write(path, data_document([datasets] if isinstance(datasets, Data) else datasets))


def load_data(path: PathLike, model: Model, *, auxiliary: bool = True) -> list[Data]:
    """The data sets that ``save_data`` wrote, for a model with the same channels and bins.

    Without ``auxiliary`` the constraints keep their observed data, as they do wherever the file has none.

    >>> model = templfit.load("examples/search.json").model()
    >>> templfit.save_data(templfit.asimov(model), "asimov.json")
    >>> best = templfit.fit(model, data=templfit.load_data("asimov.json", model)[0])
    """
    return data_from(read_text(path), display_name(path), model, auxiliary)


def data_document(datasets: Sequence[Data]) -> JsonObject:
    layout = datasets[0].layout if datasets else None
    if layout is None or not all(data.simulated and len(data) == 1 for data in datasets):
        raise InputError("only toys and Asimov data can be saved, and at least one set of them")
    matched = [data.matched_to(layout) for data in datasets]
    joined = Data.join(matched)
    binned = {
        name: _Bins([edges.tolist() for edges in binning.edges], joined.counts[:, binning.bins].tolist())
        for name, binning in layout.binned.items()
    }
    unbinned = {name: [_events_of(data, name, k) for data in matched] for k, name in enumerate(layout.unbinned)}
    preferred = layout.auxiliary.preferred(joined.auxiliary)
    auxiliary = [_Auxiliary(subject, values.tolist()) for subject, values in preferred.items()]
    document: JsonObject = msgspec.to_builtins(
        _Document(1, [data.label for data in datasets], binned, unbinned, auxiliary)
    )
    return document


def _events_of(data: Data, channel: str, number: int) -> _Events:
    columns = data[channel]
    assert isinstance(columns, dict)
    return _Events({name: column.tolist() for name, column in columns.items()}, data.event_sets[number].is_weighted)


def data_from(text: str, source: str, model: Model, with_auxiliary: bool) -> list[Data]:
    try:
        document = msgspec.json.decode(text, type=_Document)
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        raise InputError(f"{source}: not saved data, such as `templfit generate` writes: {error}") from None
    layout = model.observed.layout
    assert layout is not None
    with located(f"{source}: the data do not fit {model.source}"):
        _check(document, layout)
        preferred = {item.subject: np.array(item.preferred) for item in document.auxiliary if with_auxiliary}
        auxiliary = layout.auxiliary.preferring(preferred, len(document.labels))
        return [_data_set(document, row, model, auxiliary[row]) for row in range(len(document.labels))]


def _check(document: _Document, layout: Layout) -> None:
    for kind, saved, wanted in (
        ("binned", document.binned, layout.binned),
        ("unbinned", document.unbinned, layout.unbinned),
    ):
        if set(saved) != set(wanted):
            found = listing(sorted(saved)) or "none"
            raise InputError(
                f"their {kind} channels are {found}, but the model's are {listing(sorted(wanted)) or 'none'}"
            )
    lengths = {len(item.counts) for item in document.binned.values()} | set(map(len, document.unbinned.values()))
    lengths |= {len(item.preferred) for item in document.auxiliary}
    if lengths != {len(document.labels)} or not document.labels:
        raise InputError("each of their lists must have an entry for each label")
    for name, saved_bins in document.binned.items():
        with located(f"channel {name!r}"):
            for size in set(map(len, saved_bins.counts)):
                layout.binned[name].check_same(Binning(slice(0, size), list(map(np.array, saved_bins.edges))))


def _data_set(document: _Document, row: int, model: Model, auxiliary: Array) -> Data:
    counts = [value for name in model.channels for value in document.binned[name].counts[row]]
    data = replace(model.observed, counts=np.array([counts]), auxiliary=auxiliary[None], simulated=True)
    if model.terms.events:
        saved = {name: sets[row] for name, sets in document.unbinned.items()}
        columns = {
            name: {key: np.array(column) for key, column in item.columns.items()} for name, item in saved.items()
        }
        data = replace(data, events=model.terms.events.given(columns, data))
        for name, events in zip(model.event_channels, data.event_sets, strict=True):
            events.is_weighted = saved[name].is_weighted
    return model.data(replace(data, label=document.labels[row]))
