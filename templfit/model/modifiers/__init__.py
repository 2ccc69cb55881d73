"""The kinds of modifier, one to a file. A kind is known to the JSON format once its class is defined."""

from templfit.model.modifiers.formula import Formula as Formula
from templfit.model.modifiers.histosys import HistoSys as HistoSys
from templfit.model.modifiers.lumi import Lumi as Lumi
from templfit.model.modifiers.modifier import Modifier as Modifier
from templfit.model.modifiers.morph import Morph as Morph
from templfit.model.modifiers.normfactor import NormFactor as NormFactor
from templfit.model.modifiers.normsys import NormSys as NormSys
from templfit.model.modifiers.shapefactor import ShapeFactor as ShapeFactor
from templfit.model.modifiers.shapesys import ShapeSys as ShapeSys
from templfit.model.modifiers.staterror import StatError as StatError
