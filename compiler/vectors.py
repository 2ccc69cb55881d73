"""The two forms that vectors take in compiled code: bare addresses, or views that know their bounds."""

import ast
from collections.abc import Mapping
from typing import Protocol

from compiler.syntax import expression

_STOPPING_AT_OVERRUNS = """
try:
    pass
except IndexError as _overrun:
    stop_if_overrun(_overrun)
    raise
"""


class VectorForm(Protocol):
    prelude: str  # the file that defines what the translated code calls
    types: Mapping[str, str]

    def part(self, vector: ast.expr, start: ast.expr, stop: ast.expr | None) -> ast.expr:
        """A slice in native code."""

    def guarded(self, body: list[ast.stmt]) -> list[ast.stmt]:
        """The body of a function that can raise."""


class Pointers:
    def __init__(self) -> None:
        self.prelude = "pointers.py"
        self.types: Mapping[str, str] = {"Vector": "cython.p_double", "Index": "cython.pointer[cython.Py_ssize_t]"}

    def part(self, vector: ast.expr, start: ast.expr, stop: ast.expr | None) -> ast.expr:
        return ast.BinOp(vector, ast.Add(), start)

    def guarded(self, body: list[ast.stmt]) -> list[ast.stmt]:
        return body


class Views:
    def __init__(self) -> None:
        self.prelude = "views.py"
        self.types: Mapping[str, str] = {"Vector": "cython.double[::1]", "Index": "cython.Py_ssize_t[::1]"}

    def part(self, vector: ast.expr, start: ast.expr, stop: ast.expr | None) -> ast.expr:
        """Cython would move a limit that is out of range into the vector, which an address does not do."""
        size = ast.Call(expression("len"), [vector], [])
        checked_start = ast.Call(expression("checked_start"), [start, stop or size, size], [])
        no_step = ast.Constant(None)  # Unless it is written, Cython takes the slice for a Python object.
        return ast.Subscript(vector, ast.Slice(checked_start, stop, no_step))

    def guarded(self, body: list[ast.stmt]) -> list[ast.stmt]:
        """The caller might catch the error, and an overrun would then pass for a refusal."""
        (attempt,) = ast.parse(_STOPPING_AT_OVERRUNS).body
        assert isinstance(attempt, ast.Try)
        attempt.body = body
        return [attempt]
