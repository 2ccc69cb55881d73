"""The classes that need no code: a pdf class states its stored members, and a function its formula."""

import string
from collections.abc import Container
from typing import ClassVar

from templfit.base.errors import InputError
from templfit.formats.roofit.stored.nodes import Node
from templfit.formats.roofit.translation.functions import FunctionRule, Functions, number
from templfit.formats.roofit.translation.pdfs import Pdfs
from templfit.formats.rootobjects.record import RootObject
from templfit.model.pdfs.node import PdfNode
from templfit.model.pdfs.slots import Role, RooFit, Slot

USERS_FUNCTIONS: dict[str, FunctionRule] = {}  # by the name of the class in the file


class RooFunction:
    """A subclass gives the meaning of a function class in a RooWorkspace.

    ``roofit`` names the class. ``formula`` has its stored members in braces: ``{x}``, and ``{coefficients[0]}`` for an
    item of a list.
    """

    roofit: ClassVar[RooFit]
    formula: ClassVar[str]

    def __init_subclass__(cls) -> None:
        if not isinstance(getattr(cls, "roofit", None), RooFit) or not isinstance(getattr(cls, "formula", None), str):
            raise InputError(f"{cls.__name__} must state its roofit name and its formula")
        for name in cls.roofit.stored_names:
            USERS_FUNCTIONS[name] = by_formula(cls.formula)


def by_formula(formula: str) -> FunctionRule:
    """The rule for a formula with stored members in braces."""

    def rule(node: Node, functions: Functions) -> str:
        try:
            fields = [field for _, field, _, _ in string.Formatter().parse(formula) if field is not None]
            members = [field.partition("[")[0] for field in fields]
            _require_all_arguments(node, members)
            return formula.format_map({member: _terms(node, member, functions) for member in members})
        except (IndexError, ValueError) as error:
            raise InputError(f"the formula {formula!r} does not fit its members: {error}") from None

    return rule


def _terms(node: Node, member: str, functions: Functions) -> str | list[str]:
    stored = node.members.value(_existing(node, member))
    if isinstance(stored, int | float):
        return number(stored)
    if isinstance(stored, RootObject) and stored.has("_arg"):
        return functions.argument(node, member)
    if isinstance(stored, RootObject) and stored.has("_list"):
        return functions.arguments(node, member)
    return list(map(number, node.members.array(member)))


def stated_pdf(cls: type[PdfNode], node: Node, pdfs: Pdfs, /, **others: object) -> PdfNode:
    """From the members that our class states. ``others`` are the arguments that come from elsewhere."""
    assert cls.roofit is not None
    given = dict(others)
    for slot in cls.slots():
        member = cls.roofit.members.get(slot.name, slot.name)
        is_wanted = slot.is_required or slot.name in cls.roofit.members or node.members.has(member)
        if is_wanted and slot.name not in others:
            given[slot.name] = _argument(slot, node, _existing(node, member), pdfs)
    return cls.declared(**given)


def users_pdf(cls: type[PdfNode], node: Node, pdfs: Pdfs) -> PdfNode:
    assert cls.roofit is not None
    pdf = stated_pdf(cls, node, pdfs)
    _require_all_arguments(node, [cls.roofit.members.get(slot.name, slot.name) for slot in cls.slots()])
    return pdf


def _argument(slot: Slot, node: Node, member: str, pdfs: Pdfs) -> object:
    stored = node.members.value(member)
    if slot.role is Role.PART:
        return pdfs.parts(node, member) if slot.depth else pdfs.pdf(node.argument(member))
    if slot.holds_terms and isinstance(stored, RootObject):
        return pdfs.arguments(node, member) if slot.depth else pdfs.argument(node, member)
    if slot.depth:
        return node.members.array(member)
    if slot.leaf is bool:
        return node.members.flag(member)
    if not isinstance(stored, int | float | str):
        raise InputError(f"its member {member!r} is no plain value, as the argument {slot.name!r} is")
    return stored


def _existing(node: Node, member: str) -> str:
    if not node.members.has(member):
        raise InputError(f"it has no member {member!r}, but {', '.join(sorted(node.members.own_members()))}")
    return member


def _require_all_arguments(node: Node, used: Container[str]) -> None:
    """An argument that is left out would change the value unseen."""
    for member in sorted(node.members.own_members()):
        stored = node.members.value(member)
        if member in used or not isinstance(stored, RootObject):
            continue
        is_set = stored.optional("_arg") if stored.has("_arg") else stored.has("_owner") and node.arguments(member)
        if is_set:
            raise InputError(f"its argument {member!r} is not used by the Python class that stands for it")
