"""NumPy's and SciPy's own functions, annotated for numbers, arrays and jets alike.

They all take jets as they are. Only their annotations do not say so.
"""

from collections.abc import Callable

import numpy as np
from scipy import special

from templfit.expression.jets import Numeric

Function = Callable[..., Numeric]

where: Function = np.where
ones_like: Function = np.ones_like
zeros_like: Function = np.zeros_like
clip: Function = np.clip
absolute: Function = abs  # quicker than NumPy's for a number or a jet
maximum: Function = np.maximum
minimum: Function = np.minimum
fmax: Function = np.fmax
fmin: Function = np.fmin
power: Function = np.power
hypot: Function = np.hypot
arctan2: Function = np.arctan2

square: Function = np.square
sqrt: Function = np.sqrt
exp: Function = np.exp
expm1: Function = np.expm1
log: Function = np.log
log1p: Function = np.log1p
sin: Function = np.sin
cos: Function = np.cos
tan: Function = np.tan
arctan: Function = np.arctan
sinh: Function = np.sinh
cosh: Function = np.cosh
tanh: Function = np.tanh
arcsinh: Function = np.arcsinh

erf: Function = special.erf
erfc: Function = special.erfc
ndtr: Function = special.ndtr
expit: Function = special.expit
exprel: Function = special.exprel
gammaln: Function = special.gammaln
gammainc: Function = special.gammainc
gammaincc: Function = special.gammaincc
wofz: Function = special.wofz
