"""Other formats let one parameter act in ways that a workspace keeps under separate names."""

from collections import Counter

from templfit.base.jsontext import Document
from templfit.expression import parse, quote


class Modifiers:
    """Adds modifiers to samples. Where a name cannot be used again, a formula that equals it stands in."""

    def __init__(self, formulas: dict[str, str]) -> None:
        self.formulas = formulas
        self.families: dict[str, str] = {}  # how each name was first used
        self._copies = Counter[str]()
        self._present: set[tuple[int, str, str]] = set()

    def attach(self, sample: Document, name: str, kind: str, data: object = None, **keys: object) -> None:
        family = "normsys" if kind == "histosys" else kind
        if self.families.setdefault(name, family) != family or (id(sample["modifiers"]), name, kind) in self._present:
            self._copies[name] += 1
            self.formulas[alias := f"{name}#{self._copies[name] + 1}"] = quote(name)
            name, kind = alias, "normfactor" if kind == "lumi" else kind
        self._present.add((id(sample["modifiers"]), name, kind))
        sample["modifiers"].append({"name": name, "type": kind, "data": data, **keys})

    def used_names(self) -> set[str]:
        return set(self.families).union(*(parse(text).names for text in self.formulas.values()))

    def formula_list(self) -> Document:
        """The workspace's ``formulas`` key, if it needs one."""
        listed = [{"name": name, "expression": text} for name, text in self.formulas.items()]
        return {"formulas": listed} if listed else {}


def without_alias(name: str, formulas: dict[str, str]) -> str:
    """The parameter behind a stand-in."""
    original = name.rpartition("#")[0]
    return original if original and formulas.get(name) == quote(original) else name
