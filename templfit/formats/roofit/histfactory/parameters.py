"""The single parameters of modifiers, with their names, constraints and implied ranges."""

import math

from templfit.expression import parse, quote
from templfit.formats.roofit.plain_constraints import PlainConstraint
from templfit.formats.roofit.reading import Reading
from templfit.formats.roofit.stored.nodes import Node, Variable, reached_from
from templfit.formats.rootmodel import ALPHA_REACH, BETA_TOP, LUMI_TOP, ROOT_LUMI
from templfit.model.measurements import Setting
from templfit.model.modifiers.lumi import LUMI

SAME_NUMBER = 1e-5  # relative. ROOT passes some through single precision, or through texts.


class Parameters:
    """Their values, flags and stated ranges are filled in later, with those of all other variables."""

    def __init__(self, reading: Reading) -> None:
        self.reading = reading
        self.has_lumi = False
        self._model = reading.model
        self._names: dict[Node, str] = {}
        self._usual: list[str] = []  # the systematics whose constraint goes without saying

    def constraint_of(self, variable: Node) -> PlainConstraint | None:
        plain = self.reading.constraints.of(variable.name)
        return plain if plain and plain.scale > 0 else None

    def factor(self, node: Node) -> str:
        """The name of a normfactor."""
        return self._names.get(node) or self._new_name(node, is_systematic=False)

    def systematic(self, node: Node) -> str:
        """The name of a normsys or histosys."""
        return self._names.get(node) or self._new_name(node, is_systematic=True)

    def formula(self, node: Node) -> str:
        """Its constrained parameters are named as in modifiers."""
        for _, used in sorted(reached_from([node]).items()):
            if self.is_new(used) and (plain := self.constraint_of(used)):
                self._declare(plain.parameter, _is_unit_gaussian(plain))
        return self.reading.term(node)

    def is_new(self, node: Node) -> bool:
        """Whether it is a variable that is not declared."""
        return isinstance(node, Variable) and self.reading.root_name(node) not in self._model.components

    def drop_usual_constraints(self) -> None:
        """A normsys or histosys implies them, as in other formats. Call it only if no constraint is still to come."""
        for name in self._usual:
            self._model.change(name, constraint=None, auxdata=None, sigmas=None)

    def _new_name(self, node: Node, is_systematic: bool) -> str:
        if isinstance(node, Variable) and self.is_new(node):
            name = self._declare(node, is_systematic)
            plain = self.constraint_of(node)
            if is_systematic and plain and _is_unit_gaussian(plain) and plain.measured == 0 and not plain.cut:
                self._usual.append(name)
        else:
            name = self._named(node)
        setting = self._model.settings.get(name)
        if is_systematic and setting and setting.constraint is None and name != LUMI:
            self._model.change(name, constraint="none")  # It would get a unit Gaussian.
        self._names[node] = name
        return name

    def _named(self, node: Node) -> str:
        """A modifier cannot take a number or one bin of a set, so these become named formulas too."""
        model = self._model
        text = self.formula(node)
        for name in parse(text).names:
            if text == quote(name) and (name in model.settings or name in model.formulas):
                return name
        name = node.name
        while name in model.settings or name in model.formulas:
            name += "_"
        model.formulas[name] = text
        return name

    def _declare(self, variable: Variable, is_systematic: bool) -> str:
        root_name = self.reading.root_name(variable)
        plain = self.constraint_of(variable)
        name = root_name.removeprefix("alpha_") if is_systematic else root_name
        setting = Setting(name=name or root_name, inits=(self.reading.choice.value(variable),), bounds=((None, None),))
        if root_name == ROOT_LUMI and not is_systematic and self._fits_lumi(variable, plain):
            self.has_lumi = True
            setting = setting.replace(name=LUMI, auxdata=setting.inits, sigmas=(0.0,))
        if plain:
            self.reading.constraints.settle(plain.pdf)
            setting = _with_implied_range(plain.applied_to(setting), plain)
        return self._model.declare([root_name], setting)

    def _fits_lumi(self, variable: Variable, plain: PlainConstraint | None) -> bool:
        """It is a normfactor if it is free, or has a constraint of another kind."""
        if LUMI in self._model.settings or LUMI in self._model.formulas:
            return False
        return plain.kind == "gaussian" if plain else self.reading.choice.is_constant(variable)


def _is_unit_gaussian(plain: PlainConstraint) -> bool:
    return plain.kind == "gaussian" and plain.scale == 1


def _with_implied_range(setting: Setting, plain: PlainConstraint) -> Setting:
    """The range that HistFactory gives to every parameter of its kind is only a default."""
    if _is_unit_gaussian(plain):
        return setting.replace(bounds=((-ALPHA_REACH, ALPHA_REACH),), open_below=True, open_above=True)
    top = plain.parameter.range[1]
    if plain.kind == "gamma":
        is_implied = top == BETA_TOP
    else:
        is_lumi = plain.parameter.name.startswith(ROOT_LUMI)
        is_implied = is_lumi and math.isclose(top, LUMI_TOP * plain.measured, rel_tol=SAME_NUMBER)
    return setting.replace(bounds=((None, top),), open_above=True) if is_implied else setting
