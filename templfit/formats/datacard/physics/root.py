"""Stand-ins for the classes of ROOT and Combine that physics models make objects of."""

import math
from collections.abc import Mapping, Sequence
from types import SimpleNamespace

import numpy as np

from templfit.base.errors import InputError, located
from templfit.formats.datacard.factory import new_variable
from templfit.formats.datacard.physics.objects import ArgList, Named
from templfit.formats.datacard.physics.workspace import Importable, ModelFactory
from templfit.formats.rootformulas import with_named_arguments
from templfit.formats.rootgraph.terms import term


def _term(argument: Named | None, factory: ModelFactory) -> str:
    """As in RooFit, an object brings along those that it depends on."""
    if argument is None:
        raise InputError("an argument is not in the workspace")
    if isinstance(argument, Importable) and argument.name not in factory.symbols:
        argument.add_to(factory)
    return term(argument.name)


class RooRealVar(Importable):
    title = "ROOT.RooRealVar"

    def __init__(self, name: str, title: str, *numbers: float) -> None:
        super().__init__(name)
        self._setting = new_variable(name, list(map(float, numbers)))

    def setConstant(self, is_constant: bool = True) -> None:
        self._setting = self._setting.replace(fixed=True if is_constant else None)

    def add_to(self, factory: ModelFactory) -> None:
        factory.declare(self._setting)


class RooFormulaVar(Importable):
    title = "ROOT.RooFormulaVar"

    def __init__(self, name: str, *title_formula_and_arguments: str | ArgList) -> None:
        super().__init__(name)
        *_, formula, arguments = title_formula_and_arguments
        self._formula = str(formula)
        self._arguments = ArgList(arguments)

    def add_to(self, factory: ModelFactory) -> None:
        for argument in self._arguments:
            _term(argument, factory)
        factory.define(self.name, with_named_arguments(self._formula, [item.name for item in self._arguments]))


class RooSpline1D(Importable):
    title = "ROOT.RooSpline1D"

    def __init__(
        self,
        name: str,
        title: str,
        variable: Named | None,
        count: int,
        knots: Sequence[float],
        values: Sequence[float],
        kind: str = "CSPLINE",
    ) -> None:
        from templfit.formats.roofit.translation.combine_splines import spline_through

        super().__init__(name)
        self._variable = variable
        with located(f"the spline {name!r}"):
            self._spline = spline_through(kind, np.array(knots[:count], float), np.array(values[:count], float))

    def add_to(self, factory: ModelFactory) -> None:
        x = _term(self._variable, factory)
        factory.define(self.name, self._spline.text(x, factory.part))
        factory.splines[self.name] = (x, self._spline)


class ProcessNormalization(Importable):
    """Factors may be added after it has been imported."""

    title = "ROOT.ProcessNormalization"

    def __init__(self, name: str, title: str, nominal: float = 1.0) -> None:
        super().__init__(name)
        self._nominal = nominal
        self._log_normals: list[tuple[Named, float, float]] = []  # with the factors at -1 and 1
        self._factors: list[Named] = []
        self._factory: ModelFactory | None = None

    def addLogNormal(self, kappa: float, parameter: Named) -> None:
        if kappa not in (0, 1):
            self.addAsymmLogNormal(1 / kappa, kappa, parameter)

    def addAsymmLogNormal(self, down: float, up: float, parameter: Named) -> None:
        self._log_normals.append((parameter, down, up))
        self._update()

    def addOtherFactor(self, factor: Named) -> None:
        self._factors.append(factor)
        self._update()

    def add_to(self, factory: ModelFactory) -> None:
        self._factory = factory
        factory.define(self.name, self._text(factory))

    def _update(self) -> None:
        if self._factory:
            self._factory.redefine(self.name, self._text(self._factory))

    def _text(self, factory: ModelFactory) -> str:
        from templfit.formats.roofit.translation.combine_functions import lnn_exponent

        factors = [term(self._nominal), *(_term(factor, factory) for factor in self._factors)]
        for parameter, down, up in self._log_normals:
            t = _term(parameter, factory)
            if math.isclose(down * up, 1):
                factors.append(f"exp({term(math.log(up))} * {t})")
            else:
                factors.append(f"exp({lnn_exponent(t, term(math.log(down)), term(math.log(up)), factory.part)})")
        return " * ".join(factors)


class RooEFTScalingFunction(Importable):
    """1, and a term for each coefficient, whose key is a, a_2 or a_b. Those of other variables are left out."""

    title = "ROOT.RooEFTScalingFunction"

    def __init__(self, name: str, title: str, coefficients: Mapping[str, float], variables: ArgList) -> None:
        super().__init__(name)
        self._coefficients = dict(coefficients)
        self._variables = {variable.name: variable for variable in variables}

    def add_to(self, factory: ModelFactory) -> None:
        summands = ["1"]
        for key, coefficient in self._coefficients.items():
            names = key.split("_")[:2]
            if names[1:] == ["2"]:
                names = [names[0], names[0]]
            if all(name in self._variables for name in names):
                factors = (_term(self._variables[name], factory) for name in names)
                summands.append(" * ".join([term(coefficient), *factors]))
        factory.define(self.name, " + ".join(summands))


def _without_effect(*arguments: object) -> None:
    """For what only loads libraries, or tunes ROOT's windows and messages."""


def root_members() -> dict[str, object]:
    """Those of the module ROOT."""
    classes = (RooRealVar, RooFormulaVar, RooSpline1D, ProcessNormalization, RooEFTScalingFunction)
    return {
        **{stand_in.__name__: stand_in for stand_in in classes},
        "RooArgList": ArgList,
        "RooArgSet": ArgList,
        "kTRUE": True,
        "kFALSE": False,
        "PyConfig": SimpleNamespace(),
        "gROOT": SimpleNamespace(SetBatch=_without_effect),
        "gSystem": SimpleNamespace(Load=_without_effect),
        "RooFit": SimpleNamespace(RecycleConflictNodes=_without_effect, Silence=_without_effect),
        "std": SimpleNamespace(map=lambda *types: dict),
    }
