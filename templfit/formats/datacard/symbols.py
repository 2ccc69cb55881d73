"""The parameters and formulas that a card declares."""

import re
from collections.abc import Callable, Collection, Sequence

from templfit.base.errors import InputError, shorten, suggest
from templfit.expression import divides_integers, parse
from templfit.formats.combine_defaults import range_of, start_of
from templfit.formats.datacard.card import Card, Key, Nuisance, ParameterLine
from templfit.formats.datacard.settings import free_setting, nuisance_setting, param_setting
from templfit.formats.datacard.words import rate_param_keys
from templfit.formats.rootformulas import INTEGER_DIVISION, with_named_arguments
from templfit.model.measurements import Setting

MASS = "MH"


class Symbols:
    """The first declaration of a name holds, so the order of the calls matters."""

    def __init__(self, card: Card) -> None:
        self.card = card
        self.settings: dict[str, Setting] = {}
        self.formulas: dict[str, str] = {}
        self.factors: dict[Key, list[str]] = {key: [] for key in card.columns}  # POIs and rateParams
        self.undeclared: list[str] = []  # a complaint for each name that only formulas have
        self._formula_lines: dict[str, int] = {}
        self._nuisances: dict[str, list[Nuisance]] = {}
        self._params: set[str] = set()
        self._stored: set[str] = set()  # the variables that came from workspaces

    @property
    def stated_formulas(self) -> Collection[str]:
        """The names of those that lines of the card define."""
        return self._formula_lines

    def __contains__(self, name: str) -> bool:
        return name in self.settings or name in self.formulas

    def declare(self, setting: Setting) -> None:
        name = setting.name
        if name in self:
            return
        start = start_of(setting)
        low, high = range_of(setting)
        if not low <= start <= high:
            raise InputError(f"the initial value {start:g} of {name!r} is outside its range [{low:g},{high:g}]")
        self.settings[name] = setting.replace(fixed=True) if name in self.card.frozen else setting

    def declare_stored(self, setting: Setting) -> None:
        """A variable of a workspace, whose name is new."""
        self._stored.add(setting.name)
        self.settings[setting.name] = setting.replace(fixed=True) if setting.name in self.card.frozen else setting

    def define(self, name: str, text: str, arguments: Sequence[str], line: int) -> None:
        if name in self:
            return
        self.formulas[name] = with_named_arguments(text, arguments)
        self._formula_lines[name] = line
        if divides_integers(parse(self.formulas[name])):
            self.card.findings.oddity(INTEGER_DIVISION, f"line {line}, {name!r} = {shorten(text)}")

    def forget(self, formulas: Collection[str]) -> None:
        for name in formulas:
            del self.formulas[name]
            del self._formula_lines[name]

    def declare_tail(self, import_node: Callable[[str, str], None]) -> None:
        """Everything but the POIs, which come before it. ``import_node`` takes a name and FILE:WORKSPACE."""
        card = self.card
        for item in card.nuisances:
            if item.effects:
                with card.at(item.line):
                    self._add_nuisance(item)
        for line in card.params:
            with card.at(line.line):
                self._add_param(line)
        for line in card.ext_args:
            with card.at(line.line):
                self._add_free(line.name, line.words[0], line.words[1:], import_node)
        for line in card.rate_params:
            with card.at(line.line):
                self._add_rate_param(line, import_node)

    def _add_nuisance(self, item: Nuisance) -> None:
        """A variable that a workspace brought keeps its range, and stays constant if it is."""
        setting = nuisance_setting(item)
        if item.name in self._stored and item.name not in self._nuisances:
            known = self.settings.pop(item.name)
            setting = setting.replace(bounds=known.bounds, open_below=None, open_above=None, fixed=known.fixed)
        self._nuisances.setdefault(item.name, []).append(item)
        self.declare(setting)

    def _add_free(
        self, name: str, value: str, range_words: Sequence[str], import_node: Callable[[str, str], None]
    ) -> None:
        if ":" not in value:
            self.declare(free_setting(name, value, range_words))
        elif name not in self:
            import_node(name, value)

    def _add_param(self, line: ParameterLine) -> None:
        """Unlike other lines, it replaces what is known of its name."""
        setting = param_setting(line, line.name in self.card.frozen)
        known = self.settings.pop(line.name, None)
        if known and known.constraint not in (None, "uniform"):
            setting = self._reconciled(line, setting, known)
        nuisances = self._nuisances.get(line.name)
        low, high = range_of(setting)
        if nuisances and nuisances[-1].line > line.line and low <= 0 <= high:
            setting = setting.replace(inits=(0.0,))  # The last line gives the start.
        self._params.add(line.name)
        self.declare(setting)

    def _reconciled(self, line: ParameterLine, setting: Setting, known: Setting) -> Setting:
        """Of several lines of one name, the first in the card gives the constraint."""
        nuisances = self._nuisances.get(line.name, [])
        with_known_constraint = _with_constraint_of(setting, known)
        if with_known_constraint != setting:
            self.card.warn(line.line, f"{line.name!r} has only the constraint of its first line, as in Combine")
        if line.name in self._params or nuisances[0].line < line.line:
            setting = with_known_constraint
        states_range = len(line.words) > 2
        if nuisances and nuisances[0].kind == "trG" and not states_range:  # Its factors must stay above 0.
            return setting.replace(bounds=known.bounds, open_below=known.open_below, open_above=known.open_above)
        return setting

    def _add_rate_param(self, line: ParameterLine, import_node: Callable[[str, str], None]) -> None:
        value, *rest = line.words[2:]
        if not rest or rest[0].startswith("["):
            self._add_free(line.name, value, rest, import_node)
        elif re.match(r"[-+.\d]", rest[0]):
            raise InputError(f"a range is written [{rest[0]}], in brackets; without them it is a list of arguments")
        else:
            self.define(line.name, value, rest[0].split(","), line.line)

        for key in rate_param_keys(self.card, line):
            if key in self.factors:
                self.factors[key].append(line.name)

    def declare_arguments(self, mass: float | None) -> None:
        """Each name in a formula that no line declares gets a bare setting."""
        for name in self._formula_lines:
            for used in parse(self.formulas[name]).names:
                if used == MASS and mass is not None:
                    self.declare(free_setting(MASS, str(mass), ["[const]"]))
                if used not in self:
                    hint = suggest(used, [*self.settings, *self.formulas])
                    cause = f"the formula of {name!r} uses {used!r}, which the card does not declare{hint}"
                    self.undeclared.append(f"line {self._formula_lines[name]}: {cause}")
                    self.settings[used] = Setting(name=used)


def _with_constraint_of(setting: Setting, other: Setting) -> Setting:
    return setting.replace(
        constraint=other.constraint,
        auxdata=other.auxdata,
        sigmas=other.sigmas,
        sigmas_low=other.sigmas_low,
        factors=other.factors,
    )
