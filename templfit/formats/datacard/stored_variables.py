"""The variables of a card's workspaces as its parameters."""

import math

from templfit.base.errors import InputError, located
from templfit.formats.combine_defaults import start_of
from templfit.formats.datacard.symbols import MASS, Symbols
from templfit.formats.roofit.stored.nodes import Category, Node, Variable, labels_of
from templfit.model.measurements import Setting


class StoredVariables:
    """It tells the translator which are constant, once the whole card has had its say."""

    def __init__(self, symbols: Symbols, mass: float | None) -> None:
        self._symbols = symbols
        self._card = symbols.card
        self._mass = mass
        self._freed = {line.name for line in symbols.card.params}
        self.are_early = True  # They come before the card's own lines, as those that a _norm depends on do.

    def name(self, node: Node) -> str:
        return self._card.renamed.get(node.name, node.name)

    def value(self, node: Node) -> float:
        return start_of(self._known(node))

    def is_constant(self, node: Node) -> bool:
        name = self.name(node)
        return name not in self._freed and name not in self._symbols.formulas and bool(self._known(node).fixed)

    def _known(self, node: Node) -> Setting:
        name = self.name(node)
        return self._symbols.settings.get(name) or self.setting(name, node)

    def setting(self, name: str, node: Node) -> Setting:
        if isinstance(node, Category):
            return Setting(name=name, inits=(node.value,), fixed=name not in self._card.discretes or None)
        assert isinstance(node, Variable)
        with located(repr(node)):
            low, high = node.range
            if not math.isfinite(node.value):
                raise InputError(f"its value is {node.value}")
        bounds = (None if math.isinf(low) else low, None if math.isinf(high) else high)
        setting = Setting(name=name, inits=(node.value,), bounds=(bounds,)).replace(**labels_of(node))
        if name == MASS and self._mass is not None:
            return self._mass_setting(setting, self._mass, floats=self.are_early and not node.is_constant)
        if node.is_constant:
            is_in_range = low <= node.value <= high and low < high
            return setting.replace(fixed=True, bounds=(bounds if is_in_range else (None, None),))
        return setting.replace(inits=(min(max(node.value, low), high),))

    def _mass_setting(self, stored: Setting, mass: float, floats: bool) -> Setting:
        """Combine removes its range. Here that is still the first place to look."""
        return stored.replace(inits=(mass,), open_below=True, open_above=True, fixed=not floats or None)
