"""The classes that physics models descend from."""

from collections.abc import Sequence

from templfit.base.errors import InputError, listing
from templfit.formats.combine_defaults import DEFAULT_POI, usual_switch
from templfit.formats.datacard.maps import REMOVED, UNSCALED, Map, option_range, parse_map, target_of, turning_off
from templfit.formats.datacard.physics.builder import ModelBuilder
from templfit.formats.datacard.physics.datacard import Row
from templfit.formats.datacard.symbols import MASS

Scale = str | int  # the name of a variable or function, 0 or 1
Range = Sequence[float]  # low and high; empty if there is none

_SUPER = "super"  # the target of a map that leaves the choice to the next base class


def stated(options: Sequence[str], keyword: str) -> str | None:
    """The value of the last option KEYWORD=VALUE."""
    values = [option.removeprefix(f"{keyword}=") for option in options if option.startswith(f"{keyword}=")]
    return values[-1] if values else None


def stated_range(options: Sequence[str], keyword: str = "higgsMassRange", separator: str = ",") -> Range:
    value = stated(options, keyword)
    return () if value is None else option_range(f"{keyword}={value}", separator)


def declare_mass(builder: ModelBuilder, span: Range, fixes: bool = False) -> list[str]:
    """Makes MH, or resets that of a workspace, which stays floating unless ``fixes``. Returns it if it is a POI."""
    mass = builder.out.var(MASS)
    if mass is None:
        builder.doVar(f"{MASS}[{span[0]},{span[1]}]" if span else f"{MASS}[{builder.options.mass}]")
    elif span:
        mass.setRange(float(span[0]), float(span[1]))
        mass.setConstant(False)
    else:
        mass.removeRange()
        mass.setVal(builder.options.mass)
        mass.setConstant(fixes or mass.isConstant())
    return [MASS] if span else []


class PhysicsModelBase:
    """Its methods are called in this order."""

    def setPhysicsOptions(self, physOptions: list[str]) -> None:
        """Takes the physics options."""

    def setModelBuilder(self, modelBuilder: ModelBuilder) -> None:
        self.modelBuilder = modelBuilder
        self.DC = modelBuilder.DC
        self.options = modelBuilder.options

    def doParametersOfInterest(self) -> None:
        """Makes variables and functions, and the set POI."""
        raise InputError(f"{type(self).__name__} must define doParametersOfInterest")

    def preProcessNuisances(self, nuisances: list[Row]) -> None:
        """May change the card's list of nuisances."""

    def getYieldScale(self, bin: str, process: str) -> Scale:
        """The name of what multiplies a process, or 1, or 0 to leave it out."""
        return DEFAULT_POI.name if self.DC.isSignal[process] else 1

    def getChannelMask(self, bin: str) -> str:
        """The name of the constant that removes a channel unless it is 0. The card may have declared it."""
        name = usual_switch(bin)
        if self.modelBuilder.out.arg(name) is None:
            self.modelBuilder.doVar(f"{name}[0]")
        return name

    def done(self) -> None:
        """Follows the last scale."""


class PhysicsModel(PhysicsModelBase):
    """The base of a datacard's physics model, with the methods of Combine's. By itself, it scales all signals by r."""

    def doParametersOfInterest(self) -> None:
        self.modelBuilder.out.maker.declare(DEFAULT_POI)
        self.modelBuilder.doSet("POI", DEFAULT_POI.name)
        if self.options.mass:
            declare_mass(self.modelBuilder, ())


class PhysicsModelBase_NiceSubclasses(PhysicsModelBase):
    """For classes that are mixed. Each adds to what ``super()`` gives for the last two methods."""

    def setPhysicsOptions(self, physOptions: list[str]) -> None:
        taken = self.processPhysicsOptions(physOptions)
        if left := [option for option in physOptions if option not in taken]:
            raise InputError(f"it does not know the options {listing(list(map(repr, left)))}")

    def doParametersOfInterest(self) -> None:
        self.modelBuilder.doSet("POI", ",".join(self.getPOIList()))

    def processPhysicsOptions(self, physOptions: list[str]) -> list[str]:
        """Returns those that it has taken."""
        return []

    def getPOIList(self) -> list[str]:
        return []


class MultiSignalModelBase(PhysicsModelBase_NiceSubclasses):
    def __init__(self) -> None:
        self.verbose = False
        self.pois: dict[str, str] = {}  # the statement of each
        self.factories: list[str] = []
        self._maps: list[Map] = []
        super().__init__()

    def processPhysicsOptions(self, physOptions: list[str]) -> list[str]:
        self.verbose = self.verbose or "verbose" in physOptions
        maps = [option for option in physOptions if option.startswith("map=")]
        turned_off = [option for option in physOptions if option.startswith("turnoff=")]
        self._maps = [*map(parse_map, maps), *(turning_off(option.partition("=")[2]) for option in turned_off)]
        for item in self._maps:
            if item.is_function:
                self.factories.append(item.statement)
            elif item.target not in (REMOVED, UNSCALED, _SUPER):
                self.pois.setdefault(item.target, item.statement)
        return ["verbose", *maps, *turned_off, *super().processPhysicsOptions(physOptions)]

    def getPOIList(self) -> list[str]:
        inherited = super().getPOIList()
        functions = {item.target for item in self._maps if item.is_function}
        variables = {name: statement for name, statement in self.pois.items() if name not in functions}
        for statement in (*variables.values(), *self.factories):
            self.modelBuilder.factory_(statement)
        return [*inherited, *variables]

    def getYieldScale(self, bin: str, process: str) -> Scale:
        target = target_of(self._maps, bin, process)
        if target == _SUPER:
            return super().getYieldScale(bin, process)
        return int(target) if target in (REMOVED, UNSCALED) else target


class HiggsMassRangeModel(PhysicsModelBase_NiceSubclasses):
    def __init__(self) -> None:
        self.mHRange: Range = ()
        super().__init__()

    def processPhysicsOptions(self, physOptions: list[str]) -> list[str]:
        self.mHRange = stated_range(physOptions) or self.mHRange
        taken = [option for option in physOptions if option.startswith("higgsMassRange=")]
        return taken + super().processPhysicsOptions(physOptions)

    def getPOIList(self) -> list[str]:
        return super().getPOIList() + declare_mass(self.modelBuilder, self.mHRange)


class MultiSignalModel(MultiSignalModelBase, HiggsMassRangeModel):
    pass


class CanTurnOffBkgModel(PhysicsModelBase_NiceSubclasses):
    usebkg = True

    def processPhysicsOptions(self, physOptions: list[str]) -> list[str]:
        taken = [option for option in physOptions if option.lower() == "nobkg"]
        self.usebkg = not taken
        return taken + super().processPhysicsOptions(physOptions)

    def getYieldScale(self, bin: str, process: str) -> Scale:
        scale = super().getYieldScale(bin, process)
        return scale if self.usebkg or self.DC.isSignal[process] else 0
