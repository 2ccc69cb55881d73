"""Refuses Python that would compile to something else, or that Cython would refuse in words of its own."""

import ast
from collections.abc import Iterator

from compiler.errors import BuildError
from compiler.syntax import LOOPS_PACKAGE, is_native, number_in

Fault = tuple[int, str]  # the line and the cause


def check(module: ast.Module, file_name: str) -> None:
    faults = sorted(set(_faults(module)))
    if faults:
        raise BuildError("\n".join(f"{file_name}, line {line}: {cause}" for line, cause in faults))


def _faults(module: ast.Module) -> Iterator[Fault]:
    for node in module.body:
        if isinstance(node, ast.Assign) and [type(target) for target in node.targets] != [ast.Name]:
            yield node.lineno, "a constant needs a statement of its own"
    for part in ast.walk(module):
        if isinstance(part, ast.ImportFrom):
            yield from _import_faults(part)
        if isinstance(part, ast.FunctionDef):
            yield from _signature_faults(part)
        if is_native(part):
            yield from _native_faults(part)


def _import_faults(node: ast.ImportFrom) -> Iterator[Fault]:
    is_sibling = (node.module or "").startswith(LOOPS_PACKAGE)
    if node.level:
        yield node.lineno, "an import must give the module's full name"
    if is_sibling and any(item.asname for item in node.names):
        yield node.lineno, "the loops become one module, so they cannot rename what they import from each other"


def _signature_faults(function: ast.FunctionDef) -> Iterator[Fault]:
    if function.returns is None:
        yield function.lineno, f"{function.name} needs the type of its result"
    for argument in function.args.args:
        if argument.annotation is None and argument.arg not in ("self", "cls"):
            yield argument.lineno, f"{function.name} needs the type of {argument.arg}"


def _native_faults(code: ast.AST) -> Iterator[Fault]:
    for node in ast.walk(code):
        match node:
            case ast.Subscript():
                yield from _subscript_faults(node)
            case ast.Call(func=ast.Name(id="len")):
                yield node.lineno, "a vector has no len in native code; pass its size"
            case ast.For(iter=ast.Call(func=ast.Name(id="range"))):
                pass
            case ast.For():
                yield node.lineno, "native code can loop only over a range"
            case ast.Raise() | ast.Assert() | ast.Try():
                yield node.lineno, "native code has no exceptions"


def _subscript_faults(node: ast.Subscript) -> Iterator[Fault]:
    positions: list[ast.expr | None] = [node.slice]
    if isinstance(node.slice, ast.Slice):
        positions = [node.slice.lower, node.slice.upper]
        if node.slice.step:
            yield node.lineno, "a slice of a vector has no step"
        if isinstance(node.ctx, ast.Store):
            yield node.lineno, "native code cannot assign to a slice; use copy or fill"
    if any((number_in(position) or 0) < 0 for position in positions):
        yield node.lineno, "a vector has no negative positions"
