"""Questions about the engine's syntax trees."""

import ast

LOOPS_PACKAGE = "templfit.engine.loops."


def decorators_of(node: ast.FunctionDef | ast.ClassDef) -> list[str]:
    return [ast.unparse(decorator) for decorator in node.decorator_list]


def is_native(node: ast.AST) -> bool:
    """Whether it is a function or a block that runs without the interpreter."""
    if isinstance(node, ast.With):
        return any(ast.unparse(item.context_expr) == "without_gil" for item in node.items)
    return isinstance(node, ast.FunctionDef) and "native" in decorators_of(node)


def assignments(nodes: list[ast.stmt]) -> list[tuple[str, ast.expr]]:
    """Of each statement like ``name = value``, the name and the value."""
    found = []
    for node in nodes:
        match node:
            case ast.Assign(targets=[ast.Name(id=name)], value=value):
                found.append((name, value))
    return found


def number_in(node: ast.expr | None) -> int | float | None:
    """The value of a literal, which may have a minus sign."""
    match node:
        case ast.Constant(value=int() | float() as number):
            return number
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as number)):
            return -number
    return None


def expression(text: str) -> ast.expr:
    return ast.parse(text, mode="eval").body


def statement(text: str) -> ast.stmt:
    return ast.parse(text).body[0]
