"""The modules of HiggsAnalysis.CombinedLimit that are built in. Each import makes new instances of their models."""

import re
from abc import ABCMeta, abstractmethod
from collections.abc import Callable
from types import ModuleType

from templfit.formats.datacard.physics.builtin import base, couplings, processes, special, strengths, tables

Members = dict[str, object]


def _classes(*modules: ModuleType) -> Members:
    members = (item for module in modules for item in vars(module).values())
    return {
        item.__name__: item for item in members if isinstance(item, type) and issubclass(item, base.PhysicsModelBase)
    }


def _physics_model() -> Members:
    """With the modules that ``import *`` brings along in Combine."""
    return {
        **_classes(base, processes, strengths),
        **processes.LISTS,
        "re": re,
        "ABCMeta": ABCMeta,
        "abstractmethod": abstractmethod,
        "getHiggsProdDecMode": processes.getHiggsProdDecMode,
        "defaultModel": base.PhysicsModel(),
        "multiSignalModel": base.MultiSignalModel(),
        "strictSMLikeHiggs": strengths.StrictSMLikeHiggsModel(),
        "floatingHiggsMass": strengths.FloatingHiggsMass(),
        "floatingXSHiggs": strengths.FloatingXSHiggs(),
        "rVrFXSHiggs": strengths.RvRfXSHiggs(),
        "floatingBRHiggs": strengths.FloatingBRHiggs(),
        "rVFBRHiggs": strengths.RvfBRHiggs(),
        "thetaVFBRHiggs": strengths.ThetaVFBRHiggs(),
        "floatingXSBRHiggs": strengths.FloatingXSBRHiggs(),
        "doubleRatioHiggs": strengths.DoubleRatioHiggs(),
        "ratioBRSMHiggs": strengths.RatioBRSMHiggs(),
    }


def _with_model(name: str, model: type) -> Callable[[], Members]:
    return lambda: {**_physics_model(), model.__name__: model, name: model()}


def _higgs_couplings() -> Members:
    return {
        "cSq": strengths.CSquaredHiggs(),
        "cVcF": couplings.KappaVKappaF(),
        "cVcFinv": couplings.KappaVKappaF(floatbrinv=True),
    }


BUILT_IN: dict[str, Callable[[], Members]] = {
    "PhysicsModel": _physics_model,
    "SMHiggsBuilder": lambda: {"SMHiggsBuilder": tables.SMHiggsBuilder},
    "HiggsCouplings": _higgs_couplings,
    "HiggsJPC": _with_model("twoHypothesisHiggs", special.TwoHypotesisHiggs),
    "HiggsWidth": _with_model("higgswidth", special.Higgswidth),
    "ChargedHiggs": _with_model("brChargedHiggs", special.BRChargedHiggs),
    "TagAndProbeModel": _with_model("tagAndProbe", special.TagAndProbe),
}
