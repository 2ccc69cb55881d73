"""The calculations that invert tests by toys."""

from templfit.infer.toys.belts import FeldmanCousinsResult, feldman_cousins
from templfit.infer.toys.limits import ToyLimitResult, toy_limit

__all__ = ["FeldmanCousinsResult", "ToyLimitResult", "feldman_cousins", "toy_limit"]
