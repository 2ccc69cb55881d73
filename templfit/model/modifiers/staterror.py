"""The statistical error of the samples of a channel together."""

from templfit.model.modifiers.gammas import Gammas


class StatError(Gammas, frozen=True, kw_only=True):
    """A Gaussian factor on each bin, shared by the samples that name it. The data are absolute errors."""

    constraint = "gaussian"
