"""A likelihood of a RooWorkspace as a declaration."""

from templfit.base.errors import InputError
from templfit.formats.roofit.stored.choice import Choice
from templfit.model.declaration import Declaration


def read_rooworkspace(choice: Choice) -> Declaration:
    raise InputError(f"{choice.pdf!r} cannot be read")
