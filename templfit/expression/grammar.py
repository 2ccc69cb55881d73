"""The grammar of formulas: that of ROOT's TFormula, with C's precedence. Nothing is ever passed to ``eval``."""

import re
from collections.abc import Callable, Container, Iterable, Sequence
from functools import cache, lru_cache

from templfit.base.errors import InputError, shorten, suggest
from templfit.expression.harmonics import HARMONICS, harmonic_formula
from templfit.expression.operations import OPERATIONS, ORDERINGS, TRUTHS
from templfit.expression.tree import Definition, Expression, Step
from templfit.expression.vocabulary import ALIASES, DEFINITIONS, NAMESPACES, ONLY_IN_TMATH, constants_among

MAX_NESTING = 64
_EXACT_DIGITS = 15  # A float holds any whole number of this length.

# From the loosest binding to the tightest.
_LEVELS = (("||",), ("&&",), ("|",), ("&",), ("==", "!="), ORDERINGS, ("<<", ">>"), ("+", "-"), ("*", "/", "%"))
BINDING = {sign: level for level, signs in enumerate(_LEVELS) for sign in signs}
_COMPARISONS = frozenset((*ORDERINGS, "==", "!="))
_LOGIC = frozenset(("&&", "||"))
_PREFIXES = frozenset("+-!~")
_APPLY: dict[str, Step] = {sign: ("apply", sign) for sign in BINDING}  # shared, since long formulas have many

_PLAIN_NAME = r"[^\W\d]\w*(?:\[\d+\])?"
_TOKEN = re.compile(
    r"\s*(?:(?P<hexadecimal>0[xX][0-9a-fA-F]{1,16})"
    r"|(?P<number>(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)"
    r"|(?P<call>(?:[A-Za-z]+::){0,2}[^\W\d]\w*\$?)\s*\("
    rf"|(?P<name>{_PLAIN_NAME})|`(?P<quoted>[^`]+)`"
    r"|(?P<sign>\*\*|&&|\|\||<<|>>|[=!<>]=|\S))"
)
_SIGN = 5  # A token is the tuple of these groups, all but one of which are empty.
_END = ("",) * _TOKEN.groups


@lru_cache(maxsize=4096)
def quote(name: str) -> str:
    """``name`` as it is written in a formula."""
    return name if re.fullmatch(_PLAIN_NAME, name) else f"`{name}`"


def written_out(operation: str, operands: Sequence[str]) -> str:
    """The text of an elementary operation, of names or of formulas in brackets."""
    if operation == "?:":
        return "{} ? {} : {}".format(*operands)
    if operation in BINDING:
        return f" {operation} ".join(operands)
    if operation == "negative" or operation in _PREFIXES:
        return operation.replace("negative", "-") + operands[0]
    return f"{operation}({', '.join(operands)})"


def replace_names(text: str, replacement: Callable[[str], str]) -> str:
    """The formula with each name swapped for the text that ``replacement`` gives."""

    def swap(token: re.Match[str]) -> str:
        name = token["name"] or token["quoted"]
        return token[0].replace(token[0].strip(), replacement(name)) if name else token[0]

    return _TOKEN.sub(swap, text.strip())


@lru_cache(maxsize=4096)
def parse(text: str) -> Expression:
    """The tree of a formula, or an InputError that says what is wrong with it."""
    return Parser(text).parse()


def constant_formulas(names: Iterable[str], variables: Container[str]) -> dict[str, Expression]:
    """Names such as pi, as formulas. Among parameters a bare e is more likely one that went missing, so it is not."""
    return {name: parse(repr(value)) for name, value in constants_among(names, variables).items() if name != "e"}


@cache
def _definitions(name: str) -> list[Definition]:
    found = []
    for signature, body, in_root in DEFINITIONS:
        if signature.startswith(f"{name}("):
            parameters = re.findall(r"(\w+)(?:=(\w+))?", signature.removeprefix(name))
            defaults = tuple(float(default) for _, default in parameters if default)
            found.append(Definition(name, tuple(item for item, _ in parameters), defaults, parse(body), in_root))
    return found


@cache
def _harmonic(name: str, *numbers: float) -> Definition:
    return Definition(name, HARMONICS[name][1], (), parse(harmonic_formula(name, *numbers)), "")


def _function_names() -> list[str]:
    names = [*OPERATIONS, *ALIASES, *HARMONICS, *(signature.partition("(")[0] for signature, *_ in DEFINITIONS)]
    return [ONLY_IN_TMATH.get(name, name) for name in names if name.isidentifier()]


class Parser:
    """Recursive descent: a conditional, of binary operators, of signed powers of atoms."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.tokens: list[tuple[str, ...]] = [_END, *reversed(_TOKEN.findall(text.strip()))]
        self.steps: list[Step] = []
        self.depth = 0

    def parse(self) -> Expression:
        try:
            self.conditional()
        except RecursionError:  # Conditionals can nest without brackets.
            raise self.error("it is nested too deeply") from None
        if len(self.tokens) > 1:
            raise self.unexpected()
        return Expression(tuple(self.steps), self.text)

    def error(self, cause: str) -> InputError:
        return InputError(f"bad formula {shorten(self.text)!r}: {cause}")

    def unexpected(self) -> InputError:
        written = "".join(self.tokens[-1])
        return self.error(f"unexpected {written!r}" if written else "it ends too early")

    def accept(self, sign: str) -> bool:
        if self.tokens[-1][_SIGN] != sign:
            return False
        self.tokens.pop()
        return True

    def expect(self, sign: str) -> None:
        if not self.accept(sign):
            raise self.unexpected()

    def make_truth(self) -> None:
        """Logic acts on 0 and 1 alone, so that a fit can smooth it."""
        kind, value = self.steps[-1]
        if kind != "apply" or value not in TRUTHS:
            self.steps.append(("number", 0))
            self.steps.append(("apply", "!="))

    def conditional(self) -> None:
        self.binary()
        choices = 0
        while self.accept("?"):
            self.make_truth()
            self.conditional()
            self.expect(":")
            self.binary()
            choices += 1
        # a ? b : c ? d : e groups from the right.
        self.steps.extend(("apply", "?:") for _ in range(choices))

    def binary(self) -> None:
        waiting: list[str] = []  # signs whose right side is still being read, each binding tighter than the last
        while True:
            self.signed()
            sign = self.tokens[-1][_SIGN]
            binding = BINDING.get(sign, -1)
            while waiting and BINDING[waiting[-1]] >= binding:
                earlier = waiting.pop()
                if earlier in _LOGIC:
                    self.make_truth()
                elif earlier in _COMPARISONS and BINDING[earlier] == binding:
                    raise self.error("comparisons cannot be chained; write a < x && x < b")
                self.steps.append(("call", _definitions("%")[0]) if earlier == "%" else _APPLY[earlier])
            if binding < 0:
                return
            self.tokens.pop()
            if sign in _LOGIC:
                self.make_truth()
            waiting.append(sign)

    def signed(self) -> None:
        self.depth += 1
        if self.depth > MAX_NESTING:
            raise self.error(f"nested deeper than the limit of {MAX_NESTING} levels")
        if self.tokens[-1][_SIGN] in _PREFIXES:
            sign = self.tokens.pop()[_SIGN]
            self.signed()
            if sign == "!":
                self.make_truth()
            if sign != "+":
                self.steps.append(("apply", "negative" if sign == "-" else sign))
        else:
            self.atom()
            if self.tokens[-1][_SIGN] in ("^", "**"):
                self.tokens.pop()
                self.signed()
                self.steps.append(("apply", "pow"))
        self.depth -= 1

    def atom(self) -> None:
        token = self.tokens.pop()
        hexadecimal, number, call, name, quoted, sign = token
        if name or quoted:
            self.steps.append(("name", name or quoted))
        elif number:
            is_whole = number.isdigit() and len(number) <= _EXACT_DIGITS
            self.steps.append(("number", int(number) if is_whole else float(number)))
        elif hexadecimal:
            self.steps.append(("number", int(hexadecimal, 16)))
        elif call:
            self.call(call)
        elif sign == "(":
            self.conditional()
            self.expect(")")
        else:
            self.tokens.append(token)
            raise self.unexpected()

    def call(self, written: str) -> None:
        name = self.function_name(written)
        if name in HARMONICS:
            self.harmonic(written, name)
            return
        count = self.arguments()
        if name in OPERATIONS and count == OPERATIONS[name].arity:
            self.steps.append(("apply", name))
            return
        counts = [OPERATIONS[name].arity] if name in OPERATIONS else []
        for definition in _definitions(name):
            most = len(definition.parameters)
            fewest = most - len(definition.defaults)
            if fewest <= count <= most:
                self.steps.extend(("number", default) for default in definition.defaults[count - fewest :])
                self.steps.append(("call", definition))
                return
            counts += range(fewest, most + 1)
        self.require_count(written, count, counts)

    def require_count(self, written: str, count: int, counts: list[int]) -> None:
        if count not in counts:
            noun = "argument" if counts == [1] else "arguments"
            raise self.error(f"{written} takes {' or '.join(map(str, counts))} {noun}, not {count}")

    def harmonic(self, written: str, name: str) -> None:
        """Its degree and order choose a definition, and so are no steps."""
        wholes, others = HARMONICS[name]
        numbers = []
        for whole in wholes:
            first = len(self.steps)
            self.conditional()
            stated = Expression(tuple(self.steps[first:]))
            del self.steps[first:]
            if stated.names or not self.accept(","):
                raise self.error(f"write {written}({', '.join([*wholes, *others])}) with a number for {whole}")
            numbers.append(float(stated.evaluate({})))
        self.require_count(written, len(wholes) + self.arguments(), [len(wholes) + len(others)])
        try:
            self.steps.append(("call", _harmonic(name, *numbers)))
        except InputError as error:
            raise self.error(f"in {written}, {error}") from None

    def function_name(self, written: str) -> str:
        bare = written.rpartition("::")[2]
        namespace = written.removesuffix(bare)
        name = ALIASES.get(bare.lower(), bare.lower())
        if name in ONLY_IN_TMATH and namespace != "TMath::":
            raise self.error(f"unknown function {written!r}; did you mean {ONLY_IN_TMATH[name]!r}?")
        if namespace not in ("", *NAMESPACES) or not (name in OPERATIONS or name in HARMONICS or _definitions(name)):
            raise self.error(f"unknown function {written!r}{suggest(name, _function_names())}")
        return name

    def arguments(self) -> int:
        """Reads them and the closing bracket, and returns their number."""
        if self.accept(")"):
            return 0
        self.conditional()
        count = 1
        while self.accept(","):
            self.conditional()
            count += 1
        self.expect(")")
        return count
