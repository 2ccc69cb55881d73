"""The named formulas that only pdfs use. Inputs of a combination may use one such name for different things."""

import itertools
from collections.abc import Collection, Sequence

from templfit.base.errors import Findings
from templfit.edit.rename import Renamer
from templfit.model.declared_model import DeclaredModel
from templfit.model.pdfs.terms import GENERATED


def separate_pdf_functions(
    parts: Sequence[DeclaredModel], spoken_of: Collection[str], findings: Findings
) -> list[DeclaredModel]:
    """Each such formula gets the number of its input, unless the combination itself speaks of that name."""
    parameters = {name for part in parts for name in part.declared.sets}
    taken = parameters.union(*(part.declared.formulas for part in parts))
    clashing = _clashing(parts, parameters).difference(spoken_of)
    separated = []
    for number, part in enumerate(parts, 1):
        new_names = {}
        for name in sorted(clashing & _only_in_pdfs(part)) if clashing else ():
            candidates = (f"{name}{'_' * count}{number}" for count in itertools.count(1))
            new_names[name] = next(candidate for candidate in candidates if candidate not in taken)
            taken.add(new_names[name])
            if not name.startswith(GENERATED):
                findings.oddity(
                    "a name means different things in the inputs, so a formula gets another", new_names[name]
                )
        separated.append(Renamer(part, parameters=new_names).apply() if new_names else part)
    return separated


def _clashing(parts: Sequence[DeclaredModel], parameters: Collection[str]) -> set[str]:
    """The formulas that another input defines differently, or has as a parameter."""
    meanings: dict[object, int] = {}  # a number for each formula, with all that lies behind it
    by_name: dict[str, set[int]] = {}
    for part in parts:
        numbers: dict[str, int] = {}
        for name, formula in part.declared.formulas.items():
            meaning = (formula.text, *map(numbers.get, formula.names))
            numbers[name] = meanings.setdefault(meaning, len(meanings))
            by_name.setdefault(name, set()).add(numbers[name])
    return {name for name, found in by_name.items() if len(found) > 1 or name in parameters}


def _only_in_pdfs(part: DeclaredModel) -> set[str]:
    modifiers = [modifier for channel in part.channels for sample in channel.samples for modifier in sample.modifiers]
    elsewhere = [*part.pois, *(name for modifier in modifiers for name in modifier.parameter_names())]
    in_pdfs = [name for channel in part.all_channels for use in channel.pdf_uses() for name in use.parameters]
    return set(part.declared.behind(in_pdfs)[1]).difference(part.declared.behind(elsewhere)[1])
