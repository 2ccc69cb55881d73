"""The production, the decay and the energy of a Higgs signal, from its names."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from templfit.base.errors import InputError, listing
from templfit.formats.datacard.physics.builder import Options
from templfit.formats.datacard.physics.builtin.base import PhysicsModel, Scale

ENERGIES = ("7TeV", "8TeV", "13TeV", "14TeV")
_USUAL_ENERGY = "13TeV"

SM_HIGG_PROD = ["ggH", "qqH", "VH", "WH", "ZH", "ttH", "tHq", "tHW", "ggZH", "bbH", "WPlusH", "WMinusH"]
SM_HIGG_DECAYS = ["hww", "hzz", "hgg", "htt", "hbb", "hzg", "hmm", "hcc", "hgluglu"]
BSM_HIGGS_DECAYS = ["hinv"]
ALL_HIGGS_DECAYS = SM_HIGG_DECAYS + BSM_HIGGS_DECAYS
LISTS = {
    "SM_HIGG_PROD": SM_HIGG_PROD,
    "ALL_HIGGS_PROD": SM_HIGG_PROD,
    "SM_HIGG_DECAYS": SM_HIGG_DECAYS,
    "BSM_HIGGS_DECAYS": BSM_HIGGS_DECAYS,
    "ALL_HIGGS_DECAYS": ALL_HIGGS_DECAYS,
}


@contextmanager
def lists_restored() -> Iterator[None]:
    """Models add their own processes to the lists."""
    saved = {name: list(members) for name, members in LISTS.items()}
    try:
        yield
    finally:
        for name, members in saved.items():
            LISTS[name][:] = members


def getHiggsProdDecMode(bin: str, process: str, options: Options) -> tuple[str, str, str]:
    """What the name of the process lacks is sought in those of the card and the bin."""
    production, *rest = process.split("_")
    around = f"{options.fileName}:{bin}"
    ending = rest[-1] if rest else around
    if production not in SM_HIGG_PROD:
        raise InputError(f"the signal {process!r} must start with one of {listing(SM_HIGG_PROD, 20)}")
    decay = _only_one(ALL_HIGGS_DECAYS, ending)
    if decay is None:
        raise InputError(f"for the signal {process!r}, {ending!r} has none of {listing(ALL_HIGGS_DECAYS, 20)}")
    energy = _only_one(ENERGIES, ending) or _only_one(ENERGIES, around) or _USUAL_ENERGY
    return "WH" if production in ("WPlusH", "WMinusH") else production, decay, energy


def _only_one(words: Sequence[str], text: str) -> str | None:
    found = [word for word in words if word in text]
    if len(found) > 1:
        raise InputError(f"{text!r} names both {found[0]} and {found[1]}")
    return found[0] if found else None


class SMLikeHiggsModel(PhysicsModel):
    def getYieldScale(self, bin: str, process: str) -> Scale:
        if not self.DC.isSignal[process]:
            return 1
        return self.getHiggsSignalYieldScale(*getHiggsProdDecMode(bin, process, self.options))

    def getHiggsSignalYieldScale(self, production: str, decay: str, energy: str) -> Scale:
        raise InputError(f"{type(self).__name__} must define getHiggsSignalYieldScale")
