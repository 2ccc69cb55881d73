"""The named formulas of a workspace as the values of rateParam lines."""

from collections.abc import Iterable, Mapping, Sequence

from templfit.base.errors import located
from templfit.expression import constants_among, parse, to_tformula
from templfit.formats.combine_defaults import RATIO_SUFFIX
from templfit.formats.datacard.columns import WrittenColumn
from templfit.formats.drafts import without_alias
from templfit.formats.losses import Losses
from templfit.model.declared_model import DeclaredModel

_CARRIER = "formulas"  # a process with a rate of 0


class FormulaLines:
    def __init__(self, model: DeclaredModel, formulas: Mapping[str, str], losses: Losses) -> None:
        self._model = model
        self._all = formulas
        self._losses = losses
        # Aliases and the ratios of gmN lines come about again when the card is read.
        self.written = {
            name: text
            for name, text in formulas.items()
            if without_alias(name, formulas) == name and not name.endswith(RATIO_SUFFIX)
        }

    def carrier_column(self, columns: Sequence[WrittenColumn]) -> WrittenColumn | None:
        """A card names a formula only as the factor of a column. Those that only other formulas use go on this one."""
        inner = self._inner({name for column in columns for name in column.factors if name in self.written})
        if not inner:
            return None
        self.written.update({name: self._all[name] for name in inner})
        process = _CARRIER
        while any(column.process == process for column in columns):
            process += "_"
        return WrittenColumn(columns[-1].channel, process, rate=0.0, factors=inner)

    def _inner(self, factors: set[str]) -> list[str]:
        """The other formulas that these use, directly or not."""
        inner = []
        seen = set(factors)
        waiting = sorted(factors)
        while waiting:
            for name in self._arguments(waiting.pop()):
                if name in self._all and name not in seen:
                    seen.add(name)
                    inner.append(name)
                    waiting.append(name)
        return inner

    def _arguments(self, formula: str) -> list[str]:
        names = parse(self._all[formula]).names
        constants = self._constants(names)
        return list(dict.fromkeys(without_alias(name, self._all) for name in names if name not in constants))

    def _constants(self, names: Iterable[str]) -> dict[str, float]:
        return constants_among((name for name in names if name not in self._all), self._model.declared.sets)

    def mentioned(self) -> set[str]:
        return {name for text in self.written.values() for name in parse(text).names}

    def value(self, name: str) -> str:
        """The last two words of its line: the formula and its arguments."""
        sets = self._model.declared.sets
        arguments = self._arguments(name)
        for argument in arguments:
            if argument not in sets and argument not in self.written:
                self._losses.impossible("a formula of a per-bin parameter", repr(argument))
        expression = parse(self.written[name])
        constants = self._constants(expression.names)

        def in_card(used: str) -> str:
            if used in constants:
                return repr(constants[used])
            return f"@{arguments.index(without_alias(used, self._all))}"

        with located(f"{self._model.source}: formula {name!r}"):
            text = to_tformula(expression, in_card)
        # Without arguments, Combine would take the formula for a number.
        any_parameter = list(self._model.pois or sets)[:1]
        return f"{text} {','.join(arguments or any_parameter)}"
