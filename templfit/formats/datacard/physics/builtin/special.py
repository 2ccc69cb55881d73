"""Combine's models for single measurements: spin and parity, the Higgs width, charged Higgs bosons, tag and probe."""

from collections.abc import Sequence

from templfit.formats.datacard.maps import UNSCALED, parse_map, target_of
from templfit.formats.datacard.physics.builtin.base import PhysicsModel, Scale, declare_mass, stated, stated_range


class TwoHypotesisHiggs(PhysicsModel):
    """x is the share of the alternative signal. Its name is spelled as in Combine."""

    def setPhysicsOptions(self, physOptions: list[str]) -> None:
        self.mHRange = stated_range(physOptions)
        self.altSignal = (stated(physOptions, "altSignal") or "ALT").rpartition(",")[2]
        self.muAsPOI = "muAsPOI" in physOptions
        self._maps = [parse_map(option) for option in physOptions if option.startswith("map=")]
        self.fqqRange = stated_range(physOptions, "fqqRange") or ((0, 1) if "fqqFloating" in physOptions else ())
        self.fqqIncluded = not self._maps and (bool(self.fqqRange) or "fqqIncluded" in physOptions)
        self.muFloating = self.muAsPOI or self.fqqIncluded or "muFloating" in physOptions

    def doParametersOfInterest(self) -> None:
        builder = self.modelBuilder
        builder.doModelBOnly = False
        builder.doVar("x[0,0,1]")
        builder.doExp("not_x", "1 - @0", "x")
        statements = [item.statement for item in self._maps] or (["r[1,0,4]"] if self.muFloating else [])
        strengths = list(map(builder.out.maker.run, statements))
        if self.fqqIncluded:
            builder.doVar(f"fqq[{','.join(map(str, [0, *self.fqqRange]))}]")
            builder.doExp("not_fqq", "1 - @0", "fqq")
        pois = ["x", *(strengths if self.muAsPOI else ()), *declare_mass(builder, self.mHRange)]
        builder.doSet("POI", ",".join(pois))

    def getYieldScale(self, bin: str, process: str) -> Scale:
        if not self.DC.isSignal[process]:
            return 1
        is_alternative = self.altSignal in process
        share = "x" if is_alternative else "not_x"
        if not (self._maps or self.muFloating):
            return share
        strength = target_of(self._maps, bin, process) if self._maps else "r"
        if strength == UNSCALED:
            return 1
        factors = [strength, share]
        if self.fqqIncluded and is_alternative:
            factors.append("fqq" if "qqbarH" in process else "not_fqq")
        name = "_times_".join(factors)
        self.modelBuilder.doObj(name, "prod", ",".join(factors))
        return name


_WIDTH = "CMS_zz4l_GGsm"  # over that of the Standard Model
_ANOMALOUS = "CMS_zz4l_fai1"
_BACKGROUND = "CMS_widthH_kbkg"


class Higgswidth(PhysicsModel):
    """Off the shell, each production has templates of signal (_s), background (_b) and both, interfering (_sbi)."""

    physics_options: Sequence[str] = ()

    def setPhysicsOptions(self, physOptions: list[str]) -> None:
        self.physics_options = physOptions

    def _has(self, word: str) -> bool:
        return any(word in option for option in self.physics_options)

    def doParametersOfInterest(self) -> None:
        builder = self.modelBuilder
        builder.doModelBOnly = False
        strengths = ["R", "RV", "RF", *(("r", "rv", "rf") if self._has("muOffshell") else ())]
        for name, largest in {**dict.fromkeys(strengths, 100), _WIDTH: 50, _BACKGROUND: 2}.items():
            self._start(name, 1, 0, largest)
        pois, constants = self._roles()
        if self._has("ACfai1"):
            self._start(_ANOMALOUS, 0, -1, 1)
            pois.append(_ANOMALOUS)
        if anomalous := builder.out.var(_ANOMALOUS):
            anomalous.setVal(0)
            anomalous.setConstant(not self._has("ACfai1") or anomalous.isConstant())
            if any("ACfai1" in option and "forbidPMF" in option for option in self.physics_options):
                anomalous.setRange(0, 1)
        for variable in filter(None, map(builder.out.var, constants)):
            variable.setConstant()
        for production, strength, background in (("ggH", "RF", _BACKGROUND), ("qqH", "RV", "1")):
            arguments = f"R,{_WIDTH},{strength},{background}"
            interference = "sqrt(@0 * @1 * @2 * @3)"
            builder.doExp(f"{production}_s_func", f"@0 * @1 * @2 - {interference}", arguments)
            builder.doExp(f"{production}_b_func", f"@3 - {interference}", arguments)
            builder.doExp(f"{production}_sbi_func", interference, arguments)
        builder.doSet("POI", ",".join(pois))

    def _start(self, name: str, value: float, low: float, high: float) -> None:
        """A workspace may have brought the variable."""
        self.modelBuilder.doVar(f"{name}[{value},{low},{high}]")
        if variable := self.modelBuilder.out.var(name):
            variable.setVal(value)

    def _roles(self) -> tuple[list[str], list[str]]:
        """The POIs and the constants."""
        free, held = ("R", "RF") if self._has("useRVoverRF") else ("RF", "R")
        if self._has("GGsmfixed") or self._has("muOffshell"):
            return ["RV", free], [_WIDTH, held]
        if self._has("GGsmRVRFfixed"):
            return ["R"], [_WIDTH, "RV", "RF"]
        return [_WIDTH], ["RV", "RF"] if self._has("RVRFfixed") else [held]

    def getYieldScale(self, bin: str, process: str) -> Scale:
        production, _, part = process.partition("_")
        if production in ("ggH", "qqH") and part in ("s", "b", "sbi"):
            return f"{process}_func"
        if process not in ("ggH", "ttH", "qqH", "WH", "ZH", "VH"):
            return 1
        overall, bosons, fermions = ("r", "rv", "rf") if self._has("muOffshell") else ("R", "RV", "RF")
        is_ratio = self._has("useRVoverRF")
        if self._has("RVRFfixed"):
            return overall
        if process in ("ggH", "ttH"):
            return overall if is_ratio else fermions
        if is_ratio:
            self.modelBuilder.doObj(overall + bosons, "prod", f"{overall},{bosons}")
        return overall + bosons if is_ratio else bosons


class BRChargedHiggs(PhysicsModel):
    """Pairs of top quarks, each of which decays to a charged Higgs boson with the probability BR."""

    def doParametersOfInterest(self) -> None:
        builder = self.modelBuilder
        builder.doVar("BR[0,0,1]")
        builder.doSet("POI", "BR")
        for pair, formula in (("HH", "@0^2"), ("WH", "2 * @0 * (1 - @0)"), ("tt", "(1 - @0)^2")):
            builder.doExp(f"Scaling_{pair}", formula, "BR")

    def getYieldScale(self, bin: str, process: str) -> Scale:
        pair = process[:2].replace("HW", "WH")
        return f"Scaling_{pair}" if pair in ("HH", "WH", "tt") else 1


class TagAndProbe(PhysicsModel):
    """SF scales the signal that passes, and the signal that fails keeps their sum."""

    def doParametersOfInterest(self) -> None:
        builder = self.modelBuilder
        builder.doVar("SF[1,0,2]")
        builder.doSet("POI", "SF")
        if self.options.mass:
            declare_mass(builder, ())
        rates = f"{self._rate('pass'):f},{self._rate('fail'):f}"
        builder.doExp("fail_scale", "1 + (1 - @0) * @1 / @2", f"SF,{rates}")

    def _rate(self, word: str) -> float:
        """As in Combine, that of the last signal in such a bin."""
        card = self.DC
        columns = (item for bin in card.bins if word in bin for item in card.exp[bin].items())
        return [1.0, *(rate for process, rate in columns if card.isSignal[process])][-1]

    def getYieldScale(self, bin: str, process: str) -> Scale:
        if not self.DC.isSignal[process]:
            return 1
        if "pass" in bin:
            return "SF"
        return "fail_scale" if "fail" in bin else 1
