"""The couplings of the Higgs boson to vector bosons and to fermions, as in Combine's cVcF."""

from templfit.base.errors import InputError, choose
from templfit.formats.datacard.physics.builtin.base import Scale, stated
from templfit.formats.datacard.physics.builtin.processes import SM_HIGG_DECAYS
from templfit.formats.datacard.physics.builtin.strengths import HiggsModel
from templfit.formats.datacard.physics.builtin.tables import SMHiggsBuilder

# Each family of decays has constant factors on the two couplings, which a fit of that family alone may free.
_FAMILIES = {"hww": "WW", "hzz": "ZZ", "hgg": "gamgam", "hzg": "gamgam", "htt": "tautau", "hmm": "mumu", "hinv": "inv"}
_FAMILIES |= dict.fromkeys(("hbb", "hcc", "hgluglu"), "bb")
_LOOPS = ("hgg", "hzg")
_MIXED_PRODUCTIONS = ("ggZH", "tHq", "tHW")
_TREE_PRODUCTIONS = {"ggH": "kFkF", "ttH": "kFkF", "bbH": "kFkF", "qqH": "kVkV", "WH": "kVkV", "ZH": "kVkV"}
_UNCERTAINTY = "HiggsDecayWidth_UncertaintyScaling_"


class KappaVKappaF(HiggsModel):
    has_mass_as_poi = False

    def __init__(self, floatbrinv: bool = False) -> None:
        self.floatbrinv = floatbrinv

    def declare(self) -> list[str]:
        for keyword in ("bbh", "dohmm", "dohzg", "dohccgluglu"):
            if stated(self.physics_options, keyword) is not None:
                raise InputError(f"the option {keyword} needs Combine's own LHCHCGModels.py")
        pois = [self.variable("kappa_V", 1, 0, 2), self.variable("kappa_F", 1, -2, 2)]
        self.variable("BRinv", 0, 0, 1)
        if self.floatbrinv:
            pois.append("BRinv")
        else:
            self._hold("BRinv")
        self.SMH = SMHiggsBuilder(self.modelBuilder)
        for decay in (*SM_HIGG_DECAYS, "hss"):
            self.SMH.makeBR(decay)
        if stated(self.physics_options, "BRU") in (None, "yes", "Yes", "1", "true", "True"):
            self.SMH.makePartialWidthUncertainties()
        for decay in (*SM_HIGG_DECAYS, "hss"):
            self.variable(_UNCERTAINTY + decay, 1)  # unless it is a function by now
        return pois

    def _hold(self, name: str) -> None:
        if variable := self.modelBuilder.out.var(name):
            variable.setConstant()

    def _declare_family(self, family: str) -> None:
        """Its couplings, and the total width that follows from them."""
        for kind, lowest in (("V", 0), ("F", -2)):
            self._hold(self.variable(f"kappa_{kind}_{family}", 1, lowest, 2))
            self.product(f"k{kind}k{kind}_{family}", f"kappa_{kind}", f"kappa_{kind}_{family}")
        for loop in _LOOPS:
            self._scaling(loop, family)
        decays = (*SM_HIGG_DECAYS, "hss")
        widths = " + ".join(f"SM_BR_{decay} * {_partial_width(decay, family)}" for decay in decays)
        total = " + ".join(f"SM_BR_{decay}" for decay in decays)
        self.modelBuilder.out.maker.define(f"c7_Gscal_tot_{family}", f"({widths}) / ({total}) / (1 - BRinv)")

    def _scaling(self, kind: str, family: str) -> None:
        bosons = f"kVkV_{family}"
        fermions = f"kFkF_{family}"
        self.SMH.makeScaling(f"{kind}_{family}", Cb=fermions, Ctop=fermions, Ctau=fermions, CW=bosons, CZ=bosons)

    def getHiggsSignalYieldScale(self, production: str, decay: str, energy: str) -> Scale:
        workspace = self.modelBuilder.out
        family = _FAMILIES[choose("decay", decay, _FAMILIES)]
        if not workspace.function(f"c7_Gscal_tot_{family}"):
            self._declare_family(family)
        if choose("production", production, [*_TREE_PRODUCTIONS, *_MIXED_PRODUCTIONS]) in _MIXED_PRODUCTIONS:
            self._scaling(production, family)
            rate = f"Scaling_{production}_{family}_{energy}"
        else:
            rate = f"{_TREE_PRODUCTIONS[production]}_{family}^2"
        share = "BRinv" if decay == "hinv" else f"{_partial_width(decay, family)} / c7_Gscal_tot_{family}"
        name = f"c7_XSBRscal_{production}_{decay}_{energy}"
        workspace.maker.define(f"c7_BRscal_{decay}", share)
        workspace.maker.define(name, f"{rate} * c7_BRscal_{decay}")
        return name


def _partial_width(decay: str, family: str) -> str:
    """Over that of the Standard Model."""
    if decay in _LOOPS:
        return f"Scaling_{decay}_{family} * {_UNCERTAINTY}{decay}"
    return f"{'kVkV' if decay in ('hww', 'hzz') else 'kFkF'}_{family}^2 * {_UNCERTAINTY}{decay}"
