"""Calls a physics model at the points where Combine does, while a card is read."""

import sys
import traceback
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from typing import cast

from templfit.base.errors import InputError, listing, located
from templfit.expression import parse, quote
from templfit.formats.combine_defaults import start_of
from templfit.formats.datacard.card import Column
from templfit.formats.datacard.options import Mask, PhysicsChoice
from templfit.formats.datacard.physics.builder import ModelBuilder, Options
from templfit.formats.datacard.physics.builtin.base import PhysicsModelBase
from templfit.formats.datacard.physics.importing import (
    has_models,
    is_library,
    is_outside_templfit,
    model_named,
    stand_in_modules,
    tables_folder,
)
from templfit.formats.datacard.signals import Signals
from templfit.formats.datacard.symbols import Symbols
from templfit.formats.datacard.usage import names_behind, names_in_channels
from templfit.model.declaration import Declaration

_METHODS = ("setPhysicsOptions", "setModelBuilder", "doParametersOfInterest", "getYieldScale")


@contextmanager
def physics_signals(symbols: Symbols, choice: PhysicsChoice, mass: float | None) -> Iterator[Signals]:
    tables = tables_folder(choice.higgs_tables)
    options = Options(mass or 0.0, symbols.card.source.removesuffix(".gz"), list(choice.options))
    with stand_in_modules(tables):
        yield _ModelSignals(symbols, choice, ModelBuilder(symbols, options, tables))


class _ModelSignals(Signals):
    def __init__(self, symbols: Symbols, choice: PhysicsChoice, builder: ModelBuilder) -> None:
        super().__init__()
        self._symbols = symbols
        self._choice = choice
        self._builder = builder
        self._factory = builder.out.maker
        name = choice.model if isinstance(choice.model, str) else type(choice.model).__name__
        self._place = f"{symbols.card.source}: the physics model {name}"
        with self._calling():
            self._model = _checked(model_named(choice.model))
            self._model.setPhysicsOptions(list(choice.options))
            self._model.setModelBuilder(builder)

    @contextmanager
    def _calling(self) -> Iterator[None]:
        """What a model prints goes to standard error, since a result may go to standard output."""
        with located(self._place), redirect_stdout(sys.stderr):
            try:
                yield
            except (Exception, SystemExit) as error:
                raise InputError(_described(error)) from error

    def before_tail(self) -> None:
        model = self._model
        with self._calling():
            model.doParametersOfInterest()
            if type(model).preProcessNuisances is not PhysicsModelBase.preProcessNuisances:
                model.preProcessNuisances(self._builder.DC.systs)
            self._builder.DC.store_nuisances()

    def after_tail(self, columns: Sequence[Column]) -> None:
        with self._calling():
            for column in columns:
                self._scale(column)
            if self._choice.has_masks:
                self._choice.masks = {channel: self._mask(channel) for channel in self._builder.DC.bins}
            self._model.done()
            self.pois = self._stated_pois()
        self._choice.has_background_model = bool(self._builder.doModelBOnly)

    def _scale(self, column: Column) -> None:
        key = column.key
        scale = self._model.getYieldScale(*key)
        with located(f"getYieldScale({key.channel!r}, {key.process!r}) gives {scale!r}"):
            if isinstance(scale, str):
                self._factory.require([scale])
                self._symbols.factors[key].insert(0, scale)
            elif scale == 0:
                self.removed.add(key)
            elif scale != 1:
                raise InputError("expected 0, 1, or the name of a variable or function")

    def _mask(self, channel: str) -> Mask:
        name = self._model.getChannelMask(channel)
        switch = self._builder.out.var(name)
        if switch is None:
            raise InputError(f"the mask {name!r} of channel {channel!r} must be a variable, and not a function")
        return Mask(name, is_on=switch.getVal() != 0)

    def _stated_pois(self) -> list[str]:
        members = self._builder.out.set("POI")
        if members is None:
            raise InputError('it must define the set of POIs, with modelBuilder.doSet("POI", "a,b")')
        names = list(dict.fromkeys(member.name for member in members))
        if functions := [name for name in names if name not in self._symbols.settings]:
            raise InputError(f"the POI {functions[0]!r} is a function, not a variable")
        return names

    def after_channels(self, declaration: Declaration) -> None:
        """Models make much that a card has no use for, and an idle variable must not become a parameter."""
        symbols = self._symbols
        made = self._factory.functions
        of_card = set(symbols.stated_formulas).difference(made)
        used = names_behind(names_in_channels(declaration) | of_card, symbols.formulas)
        self._check_splines(used)
        used.update(name for name, setting in symbols.settings.items() if setting.constraint)
        if idle := [name for name in self.pois if name not in used]:
            symbols.card.findings.oddity("a POI that no process depends on is left out", listing(idle))
            self.pois = [name for name in self.pois if name in used]
        # A function of what is there anyway stays, for results that report it.
        used.update(name for name, setting in symbols.settings.items() if setting.fixed)
        parts = self._factory.parts
        for name in made:
            if name not in parts and used.issuperset(parse(symbols.formulas[name]).names):
                used.add(name)
        symbols.forget(set(made) - used)

    def _check_splines(self, used: set[str]) -> None:
        starts = {quote(name): start_of(setting) for name, setting in self._symbols.settings.items()}
        for name, (argument, spline) in self._factory.splines.items():
            if name in used and argument in starts:
                with located(f"{self._place}: the spline {name!r}"):
                    spline.require_inside(argument, starts[argument])


def _checked(model: object) -> PhysicsModelBase:
    """It may descend from Combine's own classes, so only its methods are asked for."""
    if isinstance(model, type):
        raise InputError(f"it is a class; give an instance, such as model = {model.__name__}()")
    if not all(hasattr(model, method) for method in (*_METHODS, "preProcessNuisances", "done")):
        raise InputError("it is not an instance of a subclass of PhysicsModel")
    return cast(PhysicsModelBase, model)


def _described(error: BaseException) -> str:
    """With the innermost line of the user's own code."""
    if isinstance(error, SyntaxError) and error.filename:
        return f"{error.filename}: line {error.lineno}: {type(error).__name__}: {error.msg}"
    cause = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        file = frame.f_code.co_filename
        is_installed_model = is_outside_templfit(file) and has_models(frame.f_globals)
        if is_installed_model or not is_library(file):
            return f"{file}: line {line}: {cause}"
    return cause
