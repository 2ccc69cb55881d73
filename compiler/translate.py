"""Joins the engine's modules into one, and writes their annotations as Cython wants them.

As one module they call each other directly, and need no declaration files.
"""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

_PACKAGE = "templfit.engine.loops."
_NUMBERS = {"int": "cython.Py_ssize_t", "float": "cython.double", "bool": "cython.bint"}
_POINTERS = {"Vector": "cython.p_double", "Index": "cython.pointer[cython.Py_ssize_t]"}
_VIEWS = {"Vector": "cython.double[::1]", "Index": "cython.Py_ssize_t[::1]"}
_RAISES_NOTHING = "cython.exceptval(check=False)"
_DECORATORS = {
    "native": ["cython.cfunc", "cython.nogil", _RAISES_NOTHING],
    "calls_python": ["cython.cfunc", "cython.with_gil", _RAISES_NOTHING],
    "final": ["cython.final"],
    "dataclass": ["cython.final"],
}
_NOT_IMPORTED = ("templfit.engine.native", "dataclasses", "enum", "numpy.typing", "typing")
_NAMES = {"without_gil": "cython.nogil"}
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
    modules = {path.stem: ast.parse(path.read_text()) for path in sorted(folder.glob("[!_]*.py"))}
    order = TopologicalSorter({name: _siblings(module) for name, module in modules.items()}).static_order()
    body = [statement for name in order for statement in _with_own_names(name, modules[name]).body]
    _refuse_clashes(body)
    translated = _Translator(body, checks_bounds).visit(ast.Module(body, []))
    prelude = Path(__file__).with_name("views.py" if checks_bounds else "pointers.py").read_text()
    return f"{prelude}\n{ast.unparse(ast.fix_missing_locations(translated))}"


def _siblings(module: ast.Module) -> list[str]:
    imported = [statement.module for statement in module.body if isinstance(statement, ast.ImportFrom)]
    return [name.removeprefix(_PACKAGE) for name in imported if name.startswith(_PACKAGE)]


def _defined(body: list[ast.stmt]) -> list[str]:
    names = [statement.name for statement in body if isinstance(statement, ast.FunctionDef | ast.ClassDef)]
    return names + [statement.targets[0].id for statement in body if isinstance(statement, ast.Assign)]


def _with_own_names(name: str, module: ast.Module) -> ast.Module:
    """Two modules may use the same private name."""
    private = {item: f"_{name}{item}" for item in _defined(module.body) if item.startswith("_")}
    for node in ast.walk(module):
        if isinstance(node, ast.Name):
            node.id = private.get(node.id, node.id)
    for statement in module.body:
        if isinstance(statement, ast.FunctionDef | ast.ClassDef):
            statement.name = private.get(statement.name, statement.name)
    return module


def _refuse_clashes(body: list[ast.stmt]) -> None:
    names = _defined(body)
    if twice := sorted({name for name in names if names.count(name) > 1}):
        raise NameError(f"more than one module of the engine defines {', '.join(twice)}")


def _dataclass_members(node: ast.ClassDef) -> list[ast.stmt]:
    fields = {item.target.id: ast.unparse(item.annotation) for item in node.body if isinstance(item, ast.AnnAssign)}
    members = _DATACLASS_MEMBERS.format(
        names=", ".join(fields),
        keywords=", ".join(f"{name}={name}" for name in fields),
        assignments="; ".join(f"self.{name} = {_KEEPERS.get(kind, '')}({name})" for name, kind in fields.items()),
    )
    return ast.parse(members).body


def _expression(text: str) -> ast.expr:
    return ast.parse(text, mode="eval").body


def _is_number(node: ast.expr) -> bool:
    literal = node.operand if isinstance(node, ast.UnaryOp) else node
    return isinstance(literal, ast.Constant) and isinstance(literal.value, int | float)


def _is_enumeration(node: ast.stmt) -> bool:
    return isinstance(node, ast.ClassDef) and [ast.unparse(base) for base in node.bases] == ["IntEnum"]


def _truths(function: ast.FunctionDef) -> list[str]:
    """The local variables that hold a comparison, whose type Cython does not infer."""
    assignments = [node for node in ast.walk(function) if isinstance(node, ast.Assign)]
    targets = [node.targets[0] for node in assignments if isinstance(node.value, ast.Compare | ast.BoolOp)]
    return sorted({target.id for target in targets if isinstance(target, ast.Name)})


class _Translator(ast.NodeTransformer):
    def __init__(self, body: list[ast.stmt], checks_bounds: bool) -> None:
        self._checks_bounds = checks_bounds
        self._vectors = _VIEWS if checks_bounds else _POINTERS
        classes = {item.name: item.name for item in body if isinstance(item, ast.ClassDef)}
        self._types = _NUMBERS | self._vectors | classes | {"None": "None"}
        # Native code cannot look a name up, so constants are written out.
        assignments = [item for item in body if isinstance(item, ast.Assign)]
        self._constants = {item.targets[0].id: item.value for item in assignments if _is_number(item.value)}
        for enumeration in filter(_is_enumeration, body):
            members = [item for item in enumeration.body if isinstance(item, ast.Assign)]
            self._constants |= {f"{enumeration.name}.{item.targets[0].id}": item.value for item in members}
        self._slices_are_addresses = False

    def _type(self, annotation: ast.expr | None) -> ast.expr:
        return _expression(self._types.get(ast.unparse(annotation).strip("'"), "object"))

    def visit_ImportFrom(self, node: ast.ImportFrom) -> ast.stmt | None:
        if node.module.startswith(_PACKAGE) or node.module in _NOT_IMPORTED:
            return None
        if node.module == "math":
            names = [ast.alias(_IN_C.get(item.name, item.name), item.name) for item in node.names]
            return ast.ImportFrom("cython.cimports.libc.math", names, 0)
        return node

    def visit_If(self, node: ast.If) -> ast.AST | None:
        return None if ast.unparse(node.test) == "TYPE_CHECKING" else self.generic_visit(node)

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if node.id in _NAMES:
            return _expression(_NAMES[node.id])
        return self._constants.get(node.id, node) if isinstance(node.ctx, ast.Load) else node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        return self._constants.get(ast.unparse(node)) or self.generic_visit(node)

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.stmt | None:
        if _is_enumeration(node):
            return None
        if "dataclass" in map(ast.unparse, node.decorator_list):
            node.body += _dataclass_members(node)
        node.decorator_list = [*self._decorators(node.decorator_list), _expression("cython.cclass")]
        node.body = [
            self._attribute(item) if isinstance(item, ast.AnnAssign) else self.visit(item) for item in node.body
        ]
        return node

    def _attribute(self, node: ast.AnnAssign) -> ast.stmt:
        name = node.target.id
        is_hidden = name.startswith("_") or ast.unparse(node.annotation) in self._vectors
        visibility = "private" if is_hidden else "readonly"
        kind = ast.unparse(self._type(node.annotation))
        return ast.parse(f"{name} = cython.declare({kind}, visibility={visibility!r})").body[0]

    def _decorators(self, written: list[ast.expr]) -> list[ast.expr]:
        texts = [ast.unparse(decorator) for decorator in written]
        return [_expression(item) for text in texts for item in _DECORATORS.get(text, [text])]

    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.stmt:
        written = [ast.unparse(decorator) for decorator in node.decorator_list]
        is_for_compiled_code = "native" in written or "calls_python" in written
        node.decorator_list = self._decorators(node.decorator_list)
        for argument in node.args.args:
            argument.annotation = argument.annotation and self._type(argument.annotation)
        returned = ast.unparse(node.returns)
        if returned != "None":
            node.returns = self._type(node.returns)
        else:
            node.returns = _expression("cython.void") if is_for_compiled_code else None
        if returned in self._vectors and not is_for_compiled_code:
            node.decorator_list.append(_expression("cython.cfunc"))  # Python has no use for a vector.
        self._slices_are_addresses = "native" in written and not self._checks_bounds
        node.body = [self.visit(statement) for statement in node.body]
        self._slices_are_addresses = False
        node.body[:0] = [ast.parse(f"{name}: cython.bint").body[0] for name in _truths(node) if "native" in written]
        return node

    def visit_AnnAssign(self, node: ast.AnnAssign) -> ast.stmt:
        self.generic_visit(node)
        node.annotation = self._type(node.annotation)
        return node

    def visit_Subscript(self, node: ast.Subscript) -> ast.expr:
        self.generic_visit(node)
        if self._slices_are_addresses and isinstance(node.slice, ast.Slice):
            return ast.BinOp(node.value, ast.Add(), node.slice.lower or ast.Constant(0))
        return node
