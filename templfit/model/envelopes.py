"""The discrete parameters that choose one of an envelope's pdfs."""

from collections.abc import Iterator, Sequence

from templfit.base.errors import Findings, InputError
from templfit.base.jsontext import Document
from templfit.expression import parse
from templfit.model.declared import Declared
from templfit.model.parameters import FREE, ParameterSet
from templfit.model.pdf_trees import PdfUse, names_in, walk

_DEFAULT_PENALTY = 0.5  # on -ln L for each free parameter, as in Combine


def index_names(uses: Sequence[PdfUse]) -> list[str]:
    return [name for _, envelope in _envelopes(uses) for name in parse(envelope["index"]).names]


def choice_indices(uses: Sequence[PdfUse], declared: Declared, findings: Findings) -> dict[str, ParameterSet]:
    """Each index, with its range and the penalties of all the envelopes that it switches."""
    indices: dict[str, ParameterSet] = {}
    for use, envelope in _envelopes(uses):
        names = parse(envelope["index"]).names
        index = indices.get(names[0], declared.sets.get(names[0])) if names else None
        try:
            index = _with_envelope(index, envelope, use.observables, declared)
            indices[index.name] = index
        except InputError as error:
            findings.fault(use.place, str(error))
    return indices


def _envelopes(uses: Sequence[PdfUse]) -> Iterator[tuple[PdfUse, Document]]:
    """Each once, however often it is used."""
    found = {repr(part): (use, part) for use in uses for part in walk(use.pdf.tree) if part["type"] == "envelope"}
    yield from found.values()


def _with_envelope(
    index: ParameterSet | None, envelope: Document, observables: Sequence[str], declared: Declared
) -> ParameterSet:
    count = len(envelope["pdfs"])
    if index is None or index.types != (FREE,) or index.constraint != "none" or index.inits[0] not in range(count):
        raise InputError(f"an envelope's index must be a parameter of its own that starts at 0 to {count - 1}")
    penalties = list(index.penalties) or [0.0] * count
    if len(penalties) != count:
        raise InputError(f"the envelopes with the index {index.name!r} differ in their number of pdfs")
    governed = list(index.governed)
    for position, choice in enumerate(envelope["pdfs"]):
        labels, _ = declared.behind(set(names_in(choice)).difference(observables))
        free = [label for label in labels if not _is_fixed(label, declared)]
        penalties[position] += envelope.get("penalty", _DEFAULT_PENALTY) * len(free)
        governed += [index.name, *free]
    return index.replace(low=(0.0,), high=(count - 1.0,), penalties=tuple(penalties), governed=tuple(governed))


def _is_fixed(label: str, declared: Declared) -> bool:
    parameter, component = declared.components[label]
    return parameter.fixed[component]
