from templfit.engine.loops.callbacks import Guard as Guard
from templfit.engine.loops.formulas import FormulaPoint as FormulaPoint
