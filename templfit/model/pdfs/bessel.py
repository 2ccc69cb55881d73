"""Bessel's K from elementary functions, so that the engine can run it and its derivatives in the order are exact."""

import numpy as np

from templfit.base.arrays import Plain
from templfit.expression import functions as fn
from templfit.expression.jets import Jet, Numeric, chain, plain
from templfit.model.pdfs.special import is_number

_NODES = 64  # Good to 1e-10 for z above 0.001, and to 1e-7 down to 1e-6.
_FEW = 1000  # numbers, for which NumPy takes all nodes at once
_DEPTH = 30.0  # The integral ends where its integrand has fallen by so many factors of e.


def log_bessel_k(order: Numeric, z: Numeric) -> Numeric:
    """K is half the integral of exp(order t - z cosh t) over all t, for which the trapezoidal rule converges fast.

    The derivatives of its logarithm are means and covariances of t and cosh t under that integrand.
    """
    order = fn.absolute(order)
    nu = plain(order)
    at = plain(z)
    # At a distance s from the integrand's peak, z cosh t is rising e^s + falling e^-s.
    bend = np.sqrt(nu * nu + at * at)
    rising = (bend + nu) / 2
    falling = at * at / (4 * rising)
    reach = _DEPTH / rising
    first = -np.minimum(_arccosh1p(_DEPTH / (2 * falling)), reach + np.minimum(np.sqrt(2 * reach), 1.0))
    step = (_arccosh1p(_DEPTH / bend) - first) / (_NODES - 1)

    def terms(node: Plain) -> list[Plain]:
        s = first + step * node
        growth = np.exp(s)
        excess = rising * growth + falling / growth - bend
        height = np.exp(nu * s - excess)
        if not isinstance(order, Jet):
            return [height, height * excess] if isinstance(z, Jet) else [height]
        moment = height * s
        return [height, height * excess, moment, moment * s, moment * excess]

    nodes = np.arange(float(_NODES))
    if is_number(nu) and is_number(at):
        total, *moments = (np.dot(term, np.ones(_NODES)) for term in terms(nodes))
    elif isinstance(step, np.ndarray) and step.size <= _FEW:
        total, *moments = (np.sum(term, axis=0) for term in terms(nodes.reshape(-1, *[1] * step.ndim)))
    else:  # A trace has no second axis, and many numbers would leave the cache.
        sums = terms(0.0)
        for node in nodes[1:].tolist():
            sums = [earlier + term for earlier, term in zip(sums, terms(node), strict=True)]
        total, *moments = sums
    peak = np.log(2 * rising / at)
    value: Plain = nu * peak - bend + np.log(total * step / 2)
    if not moments:
        return value

    mean_excess, *of_order = (moment / total for moment in moments)
    by_z = -(bend + mean_excess) / at
    slopes = [(z, by_z)]
    bends = [(z, z, (1 + (nu / at) ** 2 - by_z * (1 / at + by_z)) / 2)]  # from Bessel's equation
    if of_order:
        mean, square, mixed = of_order
        slopes.append((order, peak + mean))
        bends += [(order, order, (square - mean * mean) / 2), (order, z, (mean * mean_excess - mixed) / at)]
    return chain(value, slopes, bends)


def _arccosh1p(excess: Plain) -> Plain:
    angle: Plain = 2 * np.arcsinh(np.sqrt(excess / 2))
    return angle
