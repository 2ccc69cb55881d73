"""Formulas of branches as uproot takes them, in Python's syntax. They are parsed and rewritten, but never run."""

import ast

from templfit.base.errors import InputError, shorten
from templfit.expression.grammar import quote

_SIGNS: dict[type[ast.AST], str] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.Pow: "^",
    ast.BitAnd: "&",
    ast.BitOr: "|",
    ast.LShift: "<<",
    ast.RShift: ">>",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.UAdd: "+",
    ast.USub: "-",
}
_OUR_FUNCTIONS = {"absolute": "abs", "fabs": "abs", "minimum": "min", "maximum": "max", "power": "pow"}


def from_python(text: str) -> str:
    """
    >>> from_python("(jet_pt[:, 0] > 25) & ~tagged")
    '((jet_pt[0] > 25) & (!tagged))'
    """
    try:
        return _written(ast.parse(text.strip(), mode="eval").body)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        raise InputError(f"bad formula {shorten(text)!r}: {getattr(error, 'msg', error)}") from None


def _written(node: ast.expr) -> str:
    match node:
        case ast.Constant(bool(flag)):
            return str(int(flag))
        case ast.Constant(int(number) | float(number)):
            return repr(number)
        case ast.Name() | ast.Attribute():
            return quote(ast.unparse(node))
        case ast.Subscript(branch, ast.Tuple([ast.Slice(None, None, None), ast.Constant(int(index))])):
            return f"{_written(branch)}[{index}]"
        case ast.UnaryOp(ast.Invert(), operand):
            # Of a number it is a mask of bits; of anything else, the opposite of a cut.
            return f"({'~' if isinstance(operand, ast.Constant) else '!'}{_written(operand)})"
        case ast.UnaryOp(sign, operand) if type(sign) in _SIGNS:
            return f"({_SIGNS[type(sign)]}{_written(operand)})"
        case ast.BinOp(left, ast.FloorDiv(), right):
            return f"floor({_written(left)} / {_written(right)})"
        case ast.BinOp(left, ast.Mod(), ast.Constant() | ast.Name() as right):
            divisor = _written(right)  # The remainder has its sign, unlike in C.
            return f"fmod(fmod({_written(left)}, {divisor}) + {divisor}, {divisor})"
        case ast.BinOp(left, operator, right) | ast.Compare(left, [operator], [right]) if type(operator) in _SIGNS:
            return f"({_written(left)} {_SIGNS[type(operator)]} {_written(right)})"
        case ast.Call(ast.Name("where"), [condition, if_true, if_false], []):
            return f"({_written(condition)} ? {_written(if_true)} : {_written(if_false)})"
        case ast.Call(ast.Name(name), arguments, []):
            function = _OUR_FUNCTIONS.get(name, name.replace("arc", "a"))
            return f"{function}({', '.join(map(_written, arguments))})"
    raise ValueError(f"{shorten(ast.unparse(node))!r} is not supported")
