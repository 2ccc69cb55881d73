"""The discrete parameters that choose one of an envelope's pdfs."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from templfit.base.errors import Findings, InputError
from templfit.model.declared import Declared
from templfit.model.parameters import FREE, ParameterSet
from templfit.model.pdf_uses import PdfUse

if TYPE_CHECKING:
    from templfit.model.pdfs.composite import Envelope


def index_names(uses: Sequence[PdfUse]) -> list[str]:
    return [name for _, envelope in _envelopes(uses) for name in envelope.term("index").formula.names]


def choice_indices(uses: Sequence[PdfUse], declared: Declared, findings: Findings) -> dict[str, ParameterSet]:
    """Each index, with its range and the penalties of all the envelopes that it switches."""
    indices: dict[str, ParameterSet] = {}
    for use, envelope in _envelopes(uses):
        names = envelope.term("index").formula.names
        index = indices.get(names[0], declared.sets.get(names[0])) if names else None
        try:
            index = _with_envelope(index, envelope, use.observables, declared)
            indices[index.name] = index
        except InputError as error:
            findings.fault(use.place, str(error))
    return indices


def _envelopes(uses: Sequence[PdfUse]) -> Iterator[tuple[PdfUse, "Envelope"]]:
    """Each once, however often it is used."""
    if not uses:
        return
    from templfit.model.pdfs.composite import Envelope  # A binned model does not wait for the code of pdfs.

    found = {part: (use, part) for use in uses for part in use.pdf.walk() if isinstance(part, Envelope)}
    yield from found.values()


def _with_envelope(
    index: ParameterSet | None, envelope: "Envelope", observables: Sequence[str], declared: Declared
) -> ParameterSet:
    count = len(envelope.pdfs)
    if index is None or index.types != (FREE,) or index.constraint != "none" or index.inits[0] not in range(count):
        raise InputError(f"an envelope's index must be a parameter of its own that starts at 0 to {count - 1}")
    penalties = list(index.penalties) or [0.0] * count
    if len(penalties) != count:
        raise InputError(f"the envelopes with the index {index.name!r} differ in their number of pdfs")
    if envelope.penalties is not None and len(envelope.penalties) != count:
        raise InputError(f"an envelope of {count} pdfs needs {count} penalties")
    governed = list(index.governed)
    for position, choice in enumerate(envelope.pdfs):
        labels, _ = declared.behind(set(choice.names).difference(observables))
        free = [label for label in labels if not _is_fixed(label, declared)]
        penalties[position] += envelope.penalties[position] if envelope.penalties else envelope.penalty * len(free)
        governed += [index.name, *free]
    return index.replace(low=(0.0,), high=(count - 1.0,), penalties=tuple(penalties), governed=tuple(governed))


def _is_fixed(label: str, declared: Declared) -> bool:
    parameter, component = declared.components[label]
    return parameter.fixed[component]
