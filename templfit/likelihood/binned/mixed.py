"""A model with bins and events. It stands apart so that a binned fit does not import the pdfs."""

from templfit.likelihood.binned.model import BinnedModel
from templfit.likelihood.unbinned.model import UnbinnedModel


class MixedModel(UnbinnedModel, BinnedModel):
    """The events' terms, added to those of the bins and the constraints."""
