"""The parts of a declaration while a reader puts them together.

Other formats let one parameter act in ways that a workspace keeps under separate names. Such a use gets an alias:
a named formula that equals the parameter.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from templfit.expression import parse, quote
from templfit.model.declaration import NamedFormula
from templfit.model.measurements import Config, Measurement, Setting
from templfit.model.modifiers import Modifier
from templfit.model.parts import UNLISTED


class ModifierNames:
    """The names that the modifiers of one model use. It adds the aliases to ``formulas``."""

    def __init__(self, formulas: dict[str, str]) -> None:
        self.formulas = formulas
        self._families: dict[str, str] = {}  # how each name was first used
        self._aliases = Counter[str]()

    def __contains__(self, name: str) -> bool:
        return name in self._families

    def claim(self, modifier: Modifier) -> bool:
        """Whether its name is free, or taken only by modifiers that can share a parameter with it."""
        family = modifier.family or modifier.kind
        return self._families.setdefault(modifier.name, family) == family

    def new_alias(self, name: str) -> str:
        self._aliases[name] += 1
        alias = f"{name}#{self._aliases[name] + 1}"
        self.formulas[alias] = quote(name)
        return alias

    def used(self) -> set[str]:
        """By modifiers or in formulas."""
        in_formulas = (parse(text).names for text in self.formulas.values())
        return set(self._families).union(*in_formulas)

    def named_formulas(self) -> tuple[NamedFormula, ...]:
        if not self.formulas:
            return UNLISTED
        return tuple(NamedFormula(name=name, expression=text) for name, text in self.formulas.items())


def without_alias(name: str, formulas: Mapping[str, str]) -> str:
    """The parameter behind an alias; any other name as it is."""
    original = name.rpartition("#")[0]
    return original if original and formulas.get(name) == quote(original) else name


class ModifierList(list[Modifier]):
    """Those of one sample."""

    def __init__(self, names: ModifierNames) -> None:
        super().__init__()
        self._names = names
        self._attached: set[tuple[str, str]] = set()

    def attach(self, modifier: Modifier) -> None:
        """Under an alias, if its name cannot be used again."""
        key = (modifier.name, modifier.kind)
        if self._names.claim(modifier) and key not in self._attached:
            self._attached.add(key)
            self.append(modifier)
        else:
            self.append(modifier.renamed(self._names.new_alias))


@dataclass(frozen=True, eq=False)
class SampleDraft:
    """A sample whose modifiers are being collected."""

    name: str
    data: Sequence[float]
    modifiers: ModifierList

    def attach(self, modifier: Modifier) -> None:
        self.modifiers.attach(modifier)


def new_measurement(name: str, pois: Sequence[str], settings: Iterable[Setting]) -> Measurement:
    """One POI, or none, is stated as a string, as pyhf has it."""
    poi = tuple(pois) if len(pois) > 1 else "".join(pois)
    return Measurement(name=name, config=Config(poi=poi, parameters=tuple(settings)))
