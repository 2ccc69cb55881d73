"""The table of pdf classes: the built-in ones, and each subclass that a user has defined by now."""

from templfit.model.pdfs import builtin
from templfit.model.pdfs.node import SUBCLASSES
from templfit.model.pdfs.pdf import Pdf

Table = dict[str, type[Pdf]]

BUILT_IN: tuple[type[Pdf], ...] = tuple(
    cls for cls in SUBCLASSES if issubclass(cls, Pdf) and vars(builtin).get(cls.__name__) is cls
)


def by_kind() -> Table:
    """By the "type" in JSON. A class that a notebook defines again replaces the earlier one."""
    return {cls.kind: cls for cls in SUBCLASSES if issubclass(cls, Pdf) and cls.kind}


def by_roofit_name() -> Table:
    return {cls.roofit.name: cls for cls in by_kind().values() if cls.roofit}


def by_hs3_type() -> Table:
    return {cls.hs3.type: cls for cls in by_kind().values() if cls.hs3}
