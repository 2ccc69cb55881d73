"""Published simplified likelihoods, from arrays or HEPData's tables."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from templfit.base.arrays import Array
from templfit.base.errors import InputError, announce, located
from templfit.base.files import PathLike, display_name
from templfit.edit.correlation_matrices import covariance_of
from templfit.edit.histograms import HistogramLike, from_any, without_flow
from templfit.edit.simplified import (
    DEFAULT_NAME,
    SOURCE,
    Moments,
    background_with,
    check_bin_count,
    simplified_document,
)
from templfit.formats.hepdata.matrix import read_matrix
from templfit.formats.hepdata.table import Table, read_table
from templfit.model.parts import MAX_MAGNITUDE
from templfit.workspace.workspace import Workspace

_POI = "mu"


def simplified_likelihood(
    observed: HistogramLike | str,
    background: HistogramLike | str,
    *,
    covariance: HistogramLike | PathLike | None = None,
    correlation: HistogramLike | PathLike | None = None,
    errors: HistogramLike | str | None = None,
    third_moments: HistogramLike | str | None = None,
    signal: HistogramLike | str | None = None,
    table: PathLike | None = None,
    matrix_column: str | None = None,
    name: str = DEFAULT_NAME,
) -> Workspace:
    """The workspace of counts over a background that is known by its mean and covariance, as CMS publishes them.

    What has a number for each bin may be an array, a histogram, or the name of a column of ``table``. A matrix may be
    an array, a histogram, or the file of a HEPData table with two independent variables.

    Args:
        observed: The counts.
        background: Its mean.
        covariance: Of the background. Give this or ``correlation``.
        correlation: Of the background, as fractions or in percent.
        errors: Of the background, to go with ``correlation``. By default those in the background's column.
        third_moments: The central ones of the background, which make it skewed.
        signal: The yields of the sample "signal", which the POI "mu" scales.
        table: A YAML table of HEPData, with a row for each bin.
        matrix_column: Which column to take, if the table of the matrix has several.
        name: Of the channel. If it is given, the parameters are NAME_bin0, NAME_bin1...

    >>> workspace = templfit.simplified_likelihood([47, 9], [50, 8], covariance=[[36, 3], [3, 4]], signal=[6, 5])
    >>> limit = templfit.upper_limit(workspace.model())
    """
    matrix = correlation if covariance is None else covariance
    if matrix is None or (covariance is not None and correlation is not None):
        raise InputError("a simplified likelihood needs either a covariance or a correlation")
    if covariance is not None and errors is not None:
        raise InputError("errors go with a correlation; a covariance has its own")
    rows = _rows(None if table is None else read_table(table), background)
    mean = rows.numbers(background, "the background")
    counts = rows.numbers(observed, "the observed counts")
    yields = None if signal is None else rows.numbers(signal, "the signal", may_be_negative=True)
    third = np.zeros_like(mean)
    if third_moments is not None:
        third = rows.numbers(third_moments, "the third moments", may_be_negative=True)
    widths = None if correlation is None else rows.errors(errors, background)

    notes: list[str] = []
    matrix_source = display_name(matrix) if isinstance(matrix, str | os.PathLike) else SOURCE
    stated = rows.matrix(matrix, matrix_column, correlation is not None, notes)
    with located(matrix_source):
        full = stated if widths is None else covariance_of(stated, widths, rows.names)
        sample = background_with(Moments(rows.names, mean, full, third), name, notes)
    axis = rows.table.axis() if rows.table else None
    document = simplified_document(counts, sample, yields, _POI, name, axis)
    workspace = Workspace.from_json({**document, "version": "templfit-1"}, rows.table.source if rows.table else SOURCE)
    warnings = [f"{matrix_source}: {note}" for note in notes]
    if not np.array_equal(counts, counts.round()) and not np.array_equal(counts, mean):
        warnings.append(f"{workspace.source}: the observed counts are not whole numbers; are they events per bin?")
    announce(warnings)
    return workspace.with_warnings(warnings)


@dataclass(frozen=True)
class _Rows:
    """The bins, with their names for messages, and their table if there is one."""

    names: Sequence[str]
    table: Table | None

    def numbers(self, given: HistogramLike | str, what: str, may_be_negative: bool = False) -> Array:
        if not isinstance(given, str):
            values = _array(given, what)
            place = what
        elif self.table is None:
            raise _needs_table(given, what)
        else:
            values = self.table.values(given)
            place = f"{self.table.source}: column {given!r}"
        if values.shape != (len(self.names),):
            raise InputError(f"{place}: {len(self.names)} bins are needed, not {_shape(values)}")
        if not may_be_negative and values.min() < 0:
            lowest = self.names[int(values.argmin())]
            raise InputError(f"{place}: bin {lowest} has the negative value {values.min():g}")
        return _moderate(values, place)

    def errors(self, given: HistogramLike | str | None, background: HistogramLike | str) -> Array:
        if given is not None:
            return self.numbers(given, "the errors")
        if self.table is None or not isinstance(background, str):
            raise InputError("a correlation needs the errors of the background")
        return _moderate(self.table.errors(background), self.table.source)

    def matrix(
        self, given: HistogramLike | PathLike, column: str | None, is_correlation: bool, notes: list[str]
    ) -> Array:
        if isinstance(given, str | os.PathLike):
            table = read_table(given)
            chosen = table.column(column)
            with located(table.source):
                values = read_matrix(table, chosen, self.table, self.names, is_correlation, notes)
            return _moderate(values, table.source)
        if column is not None:
            raise InputError("matrix_column applies only to a matrix from a table")
        what = "the correlation" if is_correlation else "the covariance"
        # A tuple has the rows here, and not contents and edges.
        values = _array(list(given) if isinstance(given, tuple) else given, what)
        size = len(self.names)
        if values.shape != (size, size):
            raise InputError(f"{what}: {size} by {size} entries are needed, not {_shape(values)}")
        return _moderate(values, what)


def _rows(table: Table | None, background: HistogramLike | str) -> _Rows:
    if table is not None:
        with located(table.source):
            check_bin_count(table.rows)
        return _Rows(table.row_names, table)
    if isinstance(background, str):
        raise _needs_table(background, "the background")
    size = len(_array(background, "the background"))
    check_bin_count(size)
    return _Rows([str(index) for index in range(size)], None)


def _needs_table(column: str, what: str) -> InputError:
    return InputError(f"{what}: {column!r} would name a column, but no table is given")


def _array(given: object, what: str) -> Array:
    with located(what):
        values = from_any(given).values
        inner = without_flow(values, "drop").reshape([length - 2 for length in values.shape])
        if np.count_nonzero(values) > np.count_nonzero(inner):
            raise InputError("the histogram has entries outside its axis; move them into its bins, or remove them")
        return inner


def _shape(values: Array) -> str:
    return " by ".join(map(str, values.shape))


def _moderate(values: Array, place: str) -> Array:
    if np.abs(values).max() > MAX_MAGNITUDE:
        raise InputError(f"{place}: a number is above the limit of {MAX_MAGNITUDE:g}")
    return values
