from templfit.engine.loops.callbacks import Guard as Guard
from templfit.engine.loops.formulas import FormulaPoint as FormulaPoint
from templfit.engine.loops.formulas import constant_node as constant_node
