"""Tables of text, for terminals and notebooks."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from types import FunctionType

from templfit.base.arguments import check_methods

_MOST_DISPLAYED = 40
_MOST_DECIMALS = 9
_DIGITS = range(3, 10)  # significant ones, of a number without an error
_LARGEST_WRITTEN_OUT = 1e6
_SMALLEST_IN_DECIMALS = 10.0 ** (1 - _MOST_DECIMALS)  # error of which two digits show


def cell(value: object) -> str:
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "-"
    if isinstance(value, float):
        return f"{value:.6g}"
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in str(value))


@dataclass(frozen=True)
class Table:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[object]]

    def render(self, style: str = "simple") -> str:
        from tabulate import tabulate

        rows = [[cell(value) for value in row] for row in self.rows]
        return tabulate(rows, [cell(name) for name in self.header], tablefmt=style, disable_numparse=True)


def first_rows(rows: Iterable[Sequence[object]], total: int) -> list[Sequence[object]]:
    """As many of the ``total`` rows as make a useful display, and a line for the rest."""
    shown = list(islice(rows, _MOST_DISPLAYED))
    if total > len(shown):
        shown.append([f"({total - len(shown)} more)", *[""] * (len(shown[0]) - 1)])
    return shown


class Displayed:
    """Shows as its tables, followed by its warnings, in a terminal and in a notebook."""

    warnings: tuple[str, ...]

    def tables(self) -> Iterable[Table]:
        return ()

    def text(self) -> str:
        return "\n\n".join(f"{table.title}\n{table.render()}" for table in self.tables())

    def __repr__(self) -> str:
        return "\n".join([self.text(), *(f"warning: {message}" for message in self.warnings)])

    def _repr_html_(self) -> str:
        import html

        tables = [f"<b>{html.escape(table.title)}</b>{table.render('html')}" for table in self.tables()]
        return "".join(tables + [f"<p>warning: {html.escape(message)}</p>" for message in self.warnings])


class Printable(Displayed):
    """A result."""

    def __init_subclass__(cls) -> None:
        """The public methods of every result check their arguments."""
        methods = [name for name, member in vars(cls).items() if isinstance(member, FunctionType)]
        check_methods(cls, [name for name in methods if not name.startswith("_")])


def error_digits(error: float) -> int:
    """The decimals that show two digits of the error."""
    leading_digit = math.floor(math.log10(min(error, 1e9)))  # The error may be infinite.
    return min(max(0, 1 - leading_digit), _MOST_DECIMALS)


def _sets_precision(value: float, error: float) -> bool:
    return 1e-9 * abs(value) < error < math.inf


def rounded(value: float, error: float, sign: str = "") -> str:
    """To two digits of the error, or like any cell if there is none. A ``sign`` of "+" is always written."""
    if math.isnan(value):
        return cell(value)
    if not _sets_precision(value, error) or error < _SMALLEST_IN_DECIMALS:
        return f"{value:{sign}z.6g}"
    return f"{value:{sign}z.{error_digits(error)}f}"


def rounded_part(part: float, whole: float, sign: str = "") -> str:
    """An impact or another part of an error. It gets one more digit than the whole, since most parts are small."""
    return rounded(part, whole / 10, sign)


def rounded_pull(pull: float, sign: str = "") -> str:
    """A number in units of a constraint's width."""
    return cell(pull) if math.isnan(pull) else f"{pull:{sign}z.2f}"


def significant(value: float, digits: int = _DIGITS[0]) -> str:
    """A limit, a p-value or another number without an error. Zeros at its end count as digits."""
    if math.isnan(value):
        return cell(value)
    if value == 0 or 10**digits - 0.5 <= abs(value) < _LARGEST_WRITTEN_OUT:
        return f"{value:z.0f}"
    return f"{value:#.{digits}g}".removesuffix(".")


def distinct_digits(values: Iterable[float]) -> int:
    """The significant digits that tell these numbers apart."""
    finite = {value for value in values if math.isfinite(value)}
    enough = (count for count in _DIGITS if len({f"{value:.{count}g}" for value in finite}) == len(finite))
    return next(enough, _DIGITS[-1])


def value_and_error(value: float, error: float) -> list[str]:
    """Two cells, to two digits of the error if there is one."""
    if _sets_precision(value, error) and error >= _SMALLEST_IN_DECIMALS:
        return [rounded(value, error), rounded(error, error)]
    return [significant(value), significant(error, 2)]


def is_plain(label: str) -> bool:
    """Whether it has no mathematics, which a terminal cannot typeset."""
    return "$" not in label


def shown_names(labels: Mapping[str, str], can_show: Callable[[str], bool] = is_plain) -> dict[str, str]:
    """For each name its label. One that is empty, cannot be shown or could stand for another name gives way."""
    texts = {name: label if label and can_show(label) else name for name, label in labels.items()}
    uses = Counter(texts.values())
    return {name: text if uses[text] == 1 and text not in labels else name for name, text in texts.items()}


def with_error(value: float, error: float) -> str:
    """Rounded to two digits of the error."""
    if not _sets_precision(value, error):
        return f"{value:.4g}"
    digits = error_digits(error)
    return f"{value:z.{digits}f} ± {error:.{digits}f}"
