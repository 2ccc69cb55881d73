"""Writes the joined loops in Cython's terms. ``templfit/engine/native.py`` says what they mean."""

import ast
from pathlib import Path

from compiler.joining import join
from compiler.syntax import LOOPS_PACKAGE, assignments, decorators_of, expression, is_native, number_in, statement
from compiler.vectors import Pointers, VectorForm, Views

_PRELUDES = Path(__file__).with_name("preludes")
_NUMBERS = {"int": "cython.Py_ssize_t", "float": "cython.double", "bool": "cython.bint"}
_RAISES_NOTHING = "cython.exceptval(check=False)"
_DECORATORS = {
    "native": ["cython.cfunc", "cython.nogil", _RAISES_NOTHING],
    "calls_python": ["cython.cfunc", "cython.with_gil", _RAISES_NOTHING],
    "final": ["cython.final"],
    "dataclass": ["cython.final"],
}
# What comes from these is translated away, or is defined by the prelude.
_NOT_IMPORTED = ("templfit.engine.native", "dataclasses", "enum", "numpy.typing", "typing")
_IN_C = {"inf": "INFINITY", "nan": "NAN", "gamma": "tgamma"}  # where C and ``math`` differ
_KEEPERS = {"Vector": "self.keep", "Index": "self.keep_index"}
_DATACLASS_MEMBERS = """
_given: dict

def __init__(self, {names}) -> None:
    Owner.__init__(self)
    self._given = dict({keywords})
    {assignments}

def __getattr__(self, name) -> object:
    if name not in self._given:
        raise AttributeError(name)
    return self._given[name]

def __reduce__(self) -> object:
    return type(self), tuple(self._given.values())
"""


def translate(folder: Path, checks_bounds: bool) -> str:
    module = join(folder)
    vectors: VectorForm = Views() if checks_bounds else Pointers()
    translated = _Translator(module, vectors).visit(module)
    prelude = "\n".join((_PRELUDES / name).read_text(encoding="utf-8") for name in (vectors.prelude, "bits.py"))
    return f"{prelude}\n{ast.unparse(ast.fix_missing_locations(translated))}\n"


def _is_enumeration(node: ast.ClassDef) -> bool:
    return [ast.unparse(base) for base in node.bases] == ["IntEnum"]


def _is_exception(node: ast.ClassDef) -> bool:
    return [ast.unparse(base) for base in node.bases] == ["Exception"]


def _constants(module: ast.Module) -> dict[str, ast.expr]:
    """Native code cannot look a name up, so these are written out."""
    constants = {name: value for name, value in assignments(module.body) if number_in(value) is not None}
    for node in module.body:
        if isinstance(node, ast.ClassDef) and _is_enumeration(node):
            constants |= {f"{node.name}.{name}": value for name, value in assignments(node.body)}
    return constants


def _dataclass_members(node: ast.ClassDef) -> list[ast.stmt]:
    declarations = [item for item in node.body if isinstance(item, ast.AnnAssign)]
    fields = {ast.unparse(item.target): ast.unparse(item.annotation) for item in declarations}
    members = _DATACLASS_MEMBERS.format(
        names=", ".join(fields),
        keywords=", ".join(f"{name}={name}" for name in fields),
        assignments="; ".join(f"self.{name} = {_KEEPERS.get(kind, '')}({name})" for name, kind in fields.items()),
    )
    return ast.parse(members).body


def _decorators(written: list[str]) -> list[ast.expr]:
    return [expression(item) for text in written for item in _DECORATORS.get(text, [text])]


def _truth_declarations(function: ast.FunctionDef) -> list[ast.stmt]:
    """For the local variables that hold a comparison, whose type Cython does not infer."""
    statements = [node for node in ast.walk(function) if isinstance(node, ast.stmt)]
    names = {name for name, value in assignments(statements) if isinstance(value, ast.Compare | ast.BoolOp)}
    return [statement(f"{name}: cython.bint") for name in sorted(names)]


def _is_of_integer_literals(node: ast.expr) -> bool:
    match node:
        case ast.IfExp(body=left, orelse=right):
            return _is_of_integer_literals(left) and _is_of_integer_literals(right)
        case ast.BinOp(left=left, op=ast.Add() | ast.Sub() | ast.Mult(), right=right):
            return _is_of_integer_literals(left) and _is_of_integer_literals(right)
    return type(number_in(node)) is int


def _widened(node: ast.expr) -> ast.expr:
    """From a literal, Cython would infer C's ``long``, which has 32 bits on Windows."""
    if _is_of_integer_literals(node):
        return ast.Call(expression("cython.cast"), [expression(_NUMBERS["int"]), node], [])
    return node


class _Translator(ast.NodeTransformer):
    def __init__(self, module: ast.Module, vectors: VectorForm) -> None:
        classes = {node.name: node.name for node in module.body if isinstance(node, ast.ClassDef)}
        self._vectors = vectors
        self._types = {**_NUMBERS, **vectors.types, **classes}
        self._constants = _constants(module)
        self._is_in_function = False
        self._is_in_native_code = False

    def _type(self, annotation: ast.expr) -> str:
        return self._types.get(ast.unparse(annotation).strip("'"), "object")

    def _is_vector(self, annotation: ast.expr) -> bool:
        return ast.unparse(annotation) in self._vectors.types

    def visit_ImportFrom(self, node: ast.ImportFrom) -> ast.stmt | None:
        module = node.module or ""
        if module.startswith(LOOPS_PACKAGE) or module in _NOT_IMPORTED:
            return None
        if module == "math":
            names = [ast.alias(_IN_C.get(item.name, item.name), item.asname or item.name) for item in node.names]
            return ast.ImportFrom("cython.cimports.libc.math", names, 0)
        return node

    def visit_If(self, node: ast.If) -> ast.AST | None:
        return None if ast.unparse(node.test) == "TYPE_CHECKING" else self.generic_visit(node)

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if node.id == "without_gil":
            return expression("cython.nogil")
        return self._constants.get(node.id, node) if isinstance(node.ctx, ast.Load) else node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        is_member = isinstance(node.value, ast.Name) and f"{node.value.id}.{node.attr}" in self._constants
        return self._constants[ast.unparse(node)] if is_member else self.generic_visit(node)

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.stmt | None:
        if _is_enumeration(node):
            return None
        if _is_exception(node):
            return node
        written = decorators_of(node)
        if "dataclass" in written:
            node.body += _dataclass_members(node)
        node.decorator_list = _decorators([*written, "cython.cclass"])
        node.body = [
            self._attribute(item) if isinstance(item, ast.AnnAssign) else self.visit(item) for item in node.body
        ]
        return node

    def _attribute(self, node: ast.AnnAssign) -> ast.stmt:
        name = ast.unparse(node.target)
        is_hidden = name.startswith("_") or self._is_vector(node.annotation)
        visibility = "private" if is_hidden else "readonly"
        return statement(f"{name} = cython.declare({self._type(node.annotation)}, visibility={visibility!r})")

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.stmt:
        written = decorators_of(node)
        can_raise = "native" not in written and "calls_python" not in written
        self._is_in_function = True
        self._visit_body(node)
        self._is_in_function = False
        if "native" in written:
            node.body = _truth_declarations(node) + node.body
        if can_raise:
            node.body = self._vectors.guarded(node.body)
        node.decorator_list = _decorators(written)
        self._translate_signature(node, can_raise)
        return node

    def _translate_signature(self, node: ast.FunctionDef, can_raise: bool) -> None:
        for argument in node.args.args:
            if argument.annotation:
                argument.annotation = expression(self._type(argument.annotation))
        if node.returns is None or ast.unparse(node.returns) == "None":
            node.returns = None if can_raise else expression("cython.void")
            return
        if can_raise and self._is_vector(node.returns):
            node.decorator_list.append(expression("cython.cfunc"))  # Python has no use for a vector.
        node.returns = expression(self._type(node.returns))

    def visit_With(self, node: ast.With) -> ast.stmt:
        self._visit_body(node)
        node.items = [self.visit(item) for item in node.items]
        return node

    def _visit_body(self, node: ast.FunctionDef | ast.With) -> None:
        was_in_native_code = self._is_in_native_code
        self._is_in_native_code = was_in_native_code or is_native(node)
        node.body = [self.visit(item) for item in node.body]
        self._is_in_native_code = was_in_native_code

    def visit_Assign(self, node: ast.Assign) -> ast.stmt:
        self.generic_visit(node)
        if self._is_in_function and isinstance(node.targets[0], ast.Name):
            node.value = _widened(node.value)
        return node

    def visit_For(self, node: ast.For) -> ast.stmt:
        self.generic_visit(node)
        match node.iter:
            case ast.Call(func=ast.Name(id="range"), args=limits):
                limits[:2] = map(_widened, limits[:2])  # Cython must see the sign of a step.
        return node

    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        if ast.unparse(node.func) == "registers":
            return expression(f"cython.declare(cython.double[{ast.unparse(node.args[0])}])")
        return node

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.stmt:
        self.generic_visit(node)
        node.annotation = expression(self._type(node.annotation))
        return node

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        self.generic_visit(node)
        if self._is_in_native_code and isinstance(node.slice, ast.Slice):
            return self._vectors.part(node.value, node.slice.lower or ast.Constant(0), node.slice.upper)
        return node
