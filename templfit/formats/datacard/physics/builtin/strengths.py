"""Signal strengths of the Higgs boson by production and decay: the models of Combine's PhysicsModel.py."""

import math
from collections.abc import Sequence

from templfit.base.errors import InputError, choose
from templfit.formats.datacard.physics.builtin.base import Range, Scale, declare_mass, stated, stated_range
from templfit.formats.datacard.physics.builtin.processes import SM_HIGG_DECAYS, SMLikeHiggsModel

_FROM_FERMIONS = ("ggH", "ttH", "bbH", "tHq", "tHW")
_WITH_A_BOSON = ("VH", "WH", "ZH", "ggZH")


class StrictSMLikeHiggsModel(SMLikeHiggsModel):
    """One r, and a check of the names of the signals."""

    def getHiggsSignalYieldScale(self, production: str, decay: str, energy: str) -> Scale:
        return "r"


class HiggsModel(SMLikeHiggsModel):
    """MH is constant, or the last POI if the option higgsMassRange is given."""

    mHRange: Range = ()
    modes: Sequence[str] = SM_HIGG_DECAYS
    physics_options: Sequence[str] = ()
    fixes_mass = True
    has_mass_as_poi = True

    def setPhysicsOptions(self, physOptions: list[str]) -> None:
        self.physics_options = physOptions
        self.mHRange = stated_range(physOptions) or self.mHRange
        if modes := stated(physOptions, "modes"):
            self.modes = modes.split(",")

    def doParametersOfInterest(self) -> None:
        mass = declare_mass(self.modelBuilder, self.mHRange, self.fixes_mass)
        self.modelBuilder.doSet("POI", ",".join([*self.declare(), *(mass if self.has_mass_as_poi else ())]))

    def declare(self) -> list[str]:
        """Makes the variables, and returns the POIs among them."""
        return []

    def variable(self, name: str, *numbers: object) -> str:
        self.modelBuilder.doVar(f"{name}[{','.join(map(str, numbers))}]")
        return name

    def product(self, name: str, *factors: str) -> str:
        self.modelBuilder.doObj(name, "prod", ",".join(factors))
        return name

    def checked(self, decay: str) -> str:
        return choose("decay", decay, self.modes)


class FloatingHiggsMass(HiggsModel):
    mHRange: Range = (115, 135)

    def declare(self) -> list[str]:
        mode, _, value = (stated(self.physics_options, "signalStrengthMode") or "poi").partition(",")
        if choose("signalStrengthMode", mode, ("poi", "nuisance", "fixed")) == "fixed":
            self.variable("r", value)
        else:
            self.variable("r", 1, 0, 10)
        return ["r"] if mode == "poi" else []

    def getHiggsSignalYieldScale(self, production: str, decay: str, energy: str) -> Scale:
        return "r"


class FloatingXSHiggs(HiggsModel):
    """A strength for each production. WH and ZH follow r_VH."""

    fixes_mass = False
    _LARGEST = (("ggH", 4), ("qqH", 10), ("VH", 20), ("WH", 20), ("ZH", 20), ("ttH", 20))
    modes: Sequence[str] = ("ggH", "qqH", "VH", "ttH")

    def declare(self) -> list[str]:
        options = self.physics_options
        self.ttHasggH = "ttH=ggH" in options
        if self.ttHasggH:
            if "ggH" not in self.modes:
                raise InputError("ttH=ggH needs ggH among the modes")
            self.modes = [mode for mode in self.modes if mode != "ttH"]
        for mode, largest in self._LARGEST:
            if mode in self.modes:
                self.variable(f"r_{mode}", 1, *(stated_range(options, f"{mode}Range", ":") or (0, largest)))
        chosen = stated(options, "poi")
        return [f"r_{mode}" for mode in (chosen.split(",") if chosen else self.modes)]

    def getHiggsSignalYieldScale(self, production: str, decay: str, energy: str) -> Scale:
        top = "ggH" if self.ttHasggH else "ttH"
        families = {"bbH": "ggH", "ttH": top, "tHq": top, "tHW": top, **dict.fromkeys(_WITH_A_BOSON, "VH")}
        mode = families.get(production, production)
        return f"r_{mode}" if mode in self.modes else 1


class RvRfXSHiggs(HiggsModel):
    """Production through bosons, and through fermions."""

    def declare(self) -> list[str]:
        return [self.variable("RV", 1, -5, 15), self.variable("RF", 1, -4, 8)]

    def getHiggsSignalYieldScale(self, production: str, decay: str, energy: str) -> Scale:
        return "RF" if production in _FROM_FERMIONS else "RV"


class FloatingBRHiggs(HiggsModel):
    """A strength for each decay. The option map=hcc:hbb lets one follow another, or be 0 or 1."""

    fixes_mass = False

    def declare(self) -> list[str]:
        return [self.variable(f"r_{decay}", 1, 0, 10) for decay in self.modes]

    def getHiggsSignalYieldScale(self, production: str, decay: str, energy: str) -> Scale:
        if decay not in self.modes:
            maps = [option.removeprefix("map=") for option in self.physics_options if option.startswith("map=")]
            decay = stated([item.replace(":", "=") for item in maps], decay) or decay
        return int(decay) if decay in ("0", "1") else f"r_{self.checked(decay)}"


class RvfBRHiggs(HiggsModel):
    """A strength for each decay, and the ratio of production through bosons and fermions."""

    def declare(self) -> list[str]:
        return [self.variable("Rvf", 1, -5, 20), *(self.variable(f"r_{decay}", 1, 0, 5) for decay in self.modes)]

    def getHiggsSignalYieldScale(self, production: str, decay: str, energy: str) -> Scale:
        strength = f"r_{self.checked(decay)}"
        return strength if production in _FROM_FERMIONS else self.product(f"rv_{decay}", "Rvf", strength)


class ThetaVFBRHiggs(HiggsModel):
    """The same, with that ratio as an angle."""

    def declare(self) -> list[str]:
        angle = self.variable("thetaVF", math.pi / 4, -math.pi / 2, math.pi)
        return [angle, *(self.variable(f"r_{decay}", 1, 0, 5) for decay in self.modes)]

    def getHiggsSignalYieldScale(self, production: str, decay: str, energy: str) -> Scale:
        name, function = (f"rf_{decay}", "cos") if production in _FROM_FERMIONS else (f"rv_{decay}", "sin")
        self.modelBuilder.doExp(name, f"{function}(@0) * @1", f"thetaVF,r_{self.checked(decay)}")
        return name


class FloatingXSBRHiggs(HiggsModel):
    """A strength for each pair of production and decay that the card has."""

    fixes_mass = False

    def getHiggsSignalYieldScale(self, production: str, decay: str, energy: str) -> Scale:
        name = self.variable(f"r_{'VH' if production in _WITH_A_BOSON else production}_{decay}", 1, 0, 10)
        workspace = self.modelBuilder.out
        workspace.defineSet("POI", filter(None, [*(workspace.set("POI") or ()), workspace.var(name)]))
        return name


class DoubleRatioHiggs(HiggsModel):
    """The ratio rho of the second of two decays to the first. Other decays keep their rates."""

    def declare(self) -> list[str]:
        if len(self.modes) != 2:
            raise InputError("it needs the option modes=DECAY,DECAY")
        return [self.variable(name, 1, 0, 4) for name in ("rho", "Rvf", f"rf_{self.modes[0]}")]

    def getHiggsSignalYieldScale(self, production: str, decay: str, energy: str) -> Scale:
        if decay not in self.modes:
            return 1 if production in _FROM_FERMIONS else "Rvf"
        first, second = self.modes
        strength = self.product(f"rf_{second}", "rho", f"rf_{first}") if decay == second else f"rf_{first}"
        return strength if production in _FROM_FERMIONS else self.product(f"rv_{decay}", "Rvf", strength)


class RatioBRSMHiggs(HiggsModel):
    """The ratio of each decay to that of the option denominator."""

    def declare(self) -> list[str]:
        self.denominator = stated(self.physics_options, "denominator") or "hww"
        self.variable("r_VF", 1, -5, 5)
        self.variable(f"r_F_{self.denominator}", 1, 0, 5)
        numerators = [decay for decay in self.modes if decay != self.denominator]
        return [self.variable(f"r_{decay}_{self.denominator}", 1, -5, 5) for decay in numerators]

    def getHiggsSignalYieldScale(self, production: str, decay: str, energy: str) -> Scale:
        strength = f"r_F_{self.denominator}"
        if decay != self.denominator:
            strength = self.product(f"r_F_{decay}", strength, f"r_{self.checked(decay)}_{self.denominator}")
        return strength if production in _FROM_FERMIONS else self.product(f"r_V_{decay}", "r_VF", strength)


class CSquaredHiggs(HiggsModel):
    """One coupling, whose square scales all signals."""

    def declare(self) -> list[str]:
        return [self.variable("C", 1, 0, 2)]

    def getHiggsSignalYieldScale(self, production: str, decay: str, energy: str) -> Scale:
        return self.product("CSquared", "C", "C")
