"""From pdfs and data in Python to a workspace."""

from collections.abc import Mapping, Sequence
from typing import Any, TypedDict, Unpack

import numpy as np

from templfit.base.arguments import checked
from templfit.base.arrays import Array
from templfit.base.errors import InputError, announce, located, suggest
from templfit.base.jsontext import Document
from templfit.base.lists import distinct, one_or_list
from templfit.edit.editing import by_kind
from templfit.edit.histograms import from_any
from templfit.formats.columns import read_events
from templfit.likelihood.unbinned.events import within
from templfit.model.declaration import TEMPLFIT_VERSION
from templfit.model.events import Column, event_faults
from templfit.model.pdf_constraints import ConstraintReader, without_constraints
from templfit.model.pdfs.composite import Simultaneous, Sum
from templfit.model.pdfs.pdf import Pdf
from templfit.model.pdfs.variables import Observable, Parameter, gather, gather_formulas
from templfit.workspace.workspace import Workspace

Bins = int | Sequence[float]


class DataOptions(TypedDict, total=False):
    channel: str  # its name; by default the pdf's
    poi: str | Parameter | Sequence[str | Parameter]
    weight: Any  # an array, a column, or a formula of columns
    frequencies: bool  # The weights count repeated events, so the errors need no correction.
    selection: str  # a formula of columns
    conditional: Sequence[Observable | str]
    ranges: Mapping[str, Any]  # by observable: a pair of ends, or a list of pairs
    constraints: Sequence[Pdf]
    bins: Bins | Mapping[str, Bins]  # a number or edges, or such by observable: fit a histogram
    chi2: bool  # Fit that histogram by least squares.


def _names(items: Any) -> list[str]:
    return [
        str(getattr(item, "name", item))
        for item in ([items] if isinstance(items, str | Parameter | Observable) else items)
    ]


@checked
def workspace_of(pdf: Pdf | Simultaneous, data: Any, **options: Unpack[DataOptions]) -> Workspace:
    pdfs = pdf.pdfs if isinstance(pdf, Simultaneous) else {options.get("channel") or pdf.name or "data": pdf}
    external, category = list(options.get("constraints", ())), [pdf.category] if isinstance(pdf, Simultaneous) else []
    variables = gather([*pdfs.values(), *external, *category])
    observables = {name: item for name, item in variables.items() if isinstance(item, Observable)}
    conditional, ranges = _names(options.get("conditional", ())), options.get("ranges", {})
    for name in {*conditional, *ranges} - observables.keys():
        raise InputError(f"there is no observable {name!r}{suggest(name, observables)}")
    settings = {name: item.declaration for name, item in variables.items() if isinstance(item, Parameter)}
    parts = [part for item in (*pdfs.values(), *external) for part in item.walk()]
    formulas = gather_formulas(term.named for part in parts for term in part.terms)
    if taken := formulas.keys() & variables.keys():
        raise InputError(f"{min(taken)!r} is the name of both a function and a variable")
    constraints, channels, observations, notes = ConstraintReader(settings, formulas), [], [], list[str]()
    of_events = set(observables)
    for name, formula in formulas.items():
        if of_events.intersection(formula.names):
            of_events.add(name)
    for item in external:
        if item.observables:
            raise InputError(f"the constraint {item!r} depends on an observable")
        constraints.add(item.spec())
    for (name, own), events in zip(
        pdfs.items(), _events_by_channel(pdf, data, observables, options, notes), strict=True
    ):
        spec, found = without_constraints(own.spec(), of_events)
        for constraint in found:
            constraints.add(constraint)
        used = {key: item for key, item in observables.items() if key in own.observables}
        if not used:
            raise InputError(f"{own!r} has no observable")
        spans = {key: _spans_spec(used[key], ranges[key]) for key in ranges if key in used}
        extras = {
            "conditional": [key for key in conditional if key in used],
            "ranges": spans,
            "frequencies": options.get("frequencies"),
        }
        channel = {"name": name, "observables": [item.declaration for item in used.values()], "pdf": spec, **events}
        channel |= {key: value for key, value in extras.items() if value}
        if options.get("bins") is not None or "histogram" in events or options.get("chi2"):
            with located(f"channel {name!r}"):
                channel, observation = _binned(channel, own, used, options, notes)
            observations.append(observation)
        channels.append(channel)
    pois = _names(options.get("poi", ()))
    config = {"poi": one_or_list(pois), "parameters": list(settings.values())}
    config |= {"correlations": constraints.correlations} if constraints.correlations else {}
    document = {**by_kind(channels), "observations": observations, "measurements": [{"name": "fit", "config": config}]}
    if formulas:
        document["formulas"] = [{"name": name, "expression": formula.text} for name, formula in formulas.items()]
    workspace = Workspace.from_json(document | {"version": TEMPLFIT_VERSION}, "the model")
    workspace = workspace.with_warnings(notes)
    announce(notes)
    return workspace


def _spans_spec(item: Observable, choice: Any) -> list[Any]:
    spans = item.spans(choice)
    return [*item.states_in(spans)] if item.states else list(map(list, spans))


def _events_by_channel(
    pdf: Pdf | Simultaneous, data: Any, observables: Mapping[str, Observable], options: DataOptions, notes: list[str]
) -> list[Document]:
    """Simultaneous data have a column for the category, or are given by state."""

    def read(own: Any, names: Any) -> Document:
        if hasattr(own, "axes") and hasattr(own, "variances"):
            if unused := [key for key in ("bins", "selection", "weight") if options.get(key) is not None]:
                raise InputError(f"{unused[0]!r} cannot be applied to a histogram")
            from_any(own)  # A profile, for one, is refused.
            return {"histogram": own}
        wanted = {name: item.states for name, item in observables.items() if name in names}
        return read_events(own, wanted, options.get("weight"), options.get("selection")) if wanted else {}

    if not isinstance(pdf, Simultaneous):
        return [read(data, pdf.observables)]
    if isinstance(data, Mapping) and data.keys() == pdf.pdfs.keys():
        return [read(data[state], own.observables) for state, own in pdf.pdfs.items()]
    every = read(data, observables)
    states, parts = every["events"][pdf.category.name].array, list[Document]()
    for state, own in pdf.pdfs.items():
        rows = states == pdf.codes[state]
        parts.append({"events": {name: Column(every["events"][name].array[rows]) for name in own.observables}})
        parts[-1] |= {"weights": Column(every["weights"].array[rows])} if "weights" in every else {}
    if lost := np.count_nonzero(~np.isin(states, list(pdf.codes.values()))):
        notes.append(f"{lost} events have a state of {pdf.category.name!r} without a pdf, and are not fitted")
    return parts


def _are_bins(bins: Bins | None) -> bool:
    if isinstance(bins, int):
        return 0 < bins < 10**6
    return bins is not None and len(bins) > 1 and bool((np.diff(bins) > 0).all())


def _histogram(
    channel: Document, observables: Mapping[str, Observable], bins: Any, notes: list[str]
) -> tuple[list[Any], Any, Any]:
    """Edges in the order of the observables, contents and their variances."""
    if "histogram" in channel:
        given, names = channel["histogram"], [getattr(axis, "name", "") for axis in channel["histogram"].axes]
        if len(names) != len(observables) or (len(names) > 1 and set(names) != set(observables)):
            raise InputError(f"the histogram needs the axes {list(observables)}")
        order = [names.index(name) for name in observables] if len(names) > 1 else [0]
        values, variances = given.values(), given.variances()
        edges = [np.array([given.axes[k][0][0], *(high for _, high in given.axes[k])], float) for k in order]
        return edges, values.transpose(order), (values if variances is None else variances).transpose(order)
    for cause in event_faults(channel):
        raise InputError(cause)
    chosen: list[Any] = [bins.get(name) if isinstance(bins, Mapping) else bins for name in observables]
    if not all(map(_are_bins, chosen)):
        raise InputError("bins must be a number of bins or a list of increasing edges, for each observable")
    edges = [
        np.array(own, float) if np.ndim(own) else np.linspace(item.low, item.high, own + 1)
        for own, item in zip(chosen, observables.values(), strict=True)
    ]
    columns = {name: channel["events"][name].array for name in observables}
    if lost := np.count_nonzero(
        ~within(columns, {name: [(own[0], own[-1])] for name, own in zip(columns, edges, strict=True)})
    ):
        notes.append(f"channel {channel['name']!r}: {lost} events lie outside the bins and are not fitted")
    weights = np.asarray(channel.get("weights", np.ones(len(columns[min(columns)]))))
    sums = [
        np.histogramdd(list(columns.values()), edges, weights=own)[0]
        for own in (weights, weights if channel.get("frequencies") else weights**2)
    ]
    return edges, sums[0], sums[1]


def _errors(counts: Array, variances: Array) -> Array:
    """An empty bin has the error of one event, which weighs as much as those of the nearest filled bin."""
    is_empty = variances <= 0
    if is_empty.all():
        return np.ones(counts.shape)
    errors: Array = np.sqrt(np.maximum(variances, 0))
    if is_empty.any():
        from scipy.ndimage import distance_transform_edt

        nearest = tuple(distance_transform_edt(is_empty, return_distances=False, return_indices=True))
        # Where weights of both signs cancel, the content says nothing of their size.
        weights = variances[nearest] / np.maximum(np.abs(counts[nearest]), errors[nearest])
        errors = np.where(is_empty, weights, errors)
    return errors


def _binned(
    channel: Document, pdf: Pdf, observables: Mapping[str, Observable], options: DataOptions, notes: list[str]
) -> tuple[Document, Document]:
    """A channel whose samples are integrals of the pdf, and its observation. Weighted contents get a chi-square."""
    if "conditional" in channel or any(item.states for item in observables.values()):
        raise InputError("a binned fit takes no conditional observables or categories")
    edges, counts, variances = _histogram(channel, observables, options.get("bins"), notes)
    axes, fitted = [], np.ones(counts.shape, bool)
    for k, ((name, item), own) in enumerate(zip(observables.items(), edges, strict=True)):
        close = 1e-9 * (item.high - item.low)
        if not (np.diff(own) > 0).all() or abs(own[0] - item.low) > close or abs(own[-1] - item.high) > close:
            raise InputError(f"the edges must increase from {item.low:g} to {item.high:g}, the range of {name!r}")
        spans = channel.get("ranges", {}).get(name, [(item.low, item.high)])
        if np.abs(np.ravel(spans)[:, None] - own).min(axis=1).max() > close:
            raise InputError(f"the fit ranges of {name!r} must end at bin edges")
        np.moveaxis(fitted, k, -1)[...] &= within({name: (own[:-1] + own[1:]) / 2}, {name: spans})
        axes.append({key: value for key, value in item.declaration.items() if key != "range"} | {"edges": own.tolist()})
    spec, observation = channel["pdf"], {"name": channel["name"], "data": counts.ravel().tolist()}
    if not fitted.all() and not pdf.extended:
        raise InputError("a binned fit to part of the range needs yields")
    if options.get("chi2") or not np.allclose(counts, variances, atol=0):
        observation["errors"] = _errors(counts, variances).ravel().tolist()
    parts = [spec]
    if isinstance(pdf, Sum) and "yields" in spec:
        parts = [
            {"name": own.get("name", own["type"]), "type": "extended", "pdf": own, "events": n}
            for own, n in zip(spec["pdfs"], spec["yields"], strict=True)
        ]
    names = distinct([part.get("name", part["type"]) for part in parts])
    samples = [
        {
            "name": name,
            "data": [1.0 if pdf.extended else float(counts.sum())],
            "pdf": part,
            "modifiers": [],
        }
        for k, (name, part) in enumerate(zip(names, parts, strict=True))
    ]
    masked = {} if fitted.all() else {"masked": np.flatnonzero(~fitted).tolist()}
    return {"name": channel["name"], "axes": axes, "samples": samples, **masked}, observation
