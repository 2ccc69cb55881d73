"""Models from statements in RooFit's factory syntax."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from templfit.base.arguments import checked
from templfit.base.errors import InputError, suggest
from templfit.base.lists import as_list
from templfit.formats.event_tables import Table, open_table
from templfit.formats.roofit.classes import Built, NamedRanges, boxes_named
from templfit.formats.roofit.statements import Builder, Statements
from templfit.likelihood.model import Model
from templfit.model.pdfs.declarable import Bins, DataOptions, FitRegion, Pois
from templfit.model.pdfs.pdf import Pdf
from templfit.model.pdfs.variables import Listing, Observable, as_floats
from templfit.unbinned.declaring import workspace_of
from templfit.unbinned.histograms import Uhi, axis_names
from templfit.workspace.workspace import Workspace


def factory(
    statements: Iterable[str] | str, named_ranges: NamedRanges | None = None, **objects: Pdf | Listing
) -> "Factory":
    """Read statements in RooFit's factory syntax. They may use ``objects`` by name: pdfs, and covariance matrices.

    ``named_ranges`` has what ``setRange`` declares in RooFit, as in ``{"peak": {"x": (120, 130)}}``.

    >>> shapes = factory(["x[100,160]", "Gaussian::peak(x,mean[125,120,130],2)"])
    >>> round(shapes.pdf("peak", "x").cdf(125), 3)
    0.5
    """
    lines = statements.splitlines() if isinstance(statements, str) else list(statements)
    kept = [line for line in lines if line.strip() and not line.lstrip().startswith(("#", "//"))]
    return Factory(kept, {name: _as_argument(name, item) for name, item in objects.items()}, named_ranges)


def _as_argument(name: str, item: Pdf | Listing) -> Built:
    if isinstance(item, Pdf):
        return item
    numbers = as_floats(item, f"{name!r}, which is no pdf,")
    if numbers.ndim not in (1, 2):
        raise InputError(f"{name!r} must be a pdf, a list of numbers or a matrix")
    listed: list[Built] = numbers.tolist()
    return listed


class Factory:
    """As in RooFit, the data decide which variables are observables."""

    def __init__(
        self, statements: list[str], objects: Mapping[str, Built], named_ranges: NamedRanges | None = None
    ) -> None:
        self._named_ranges = named_ranges or {}
        self._statements = Statements(statements, objects, self._named_ranges)
        variables = self._statements.variables
        for name, box in self._named_ranges.items():
            if key := min(box.keys() - variables.keys(), default=None):
                raise InputError(f"the range {name!r}: there is no variable {key!r}{suggest(key, variables)}")

    @checked
    def pdf(self, name: str, observables: Collection[str] | str) -> Pdf | Any:
        """The ``Pdf`` or ``Simultaneous`` of this name, with these variables as its observables.

        >>> factory("Uniform::flat(x[0,4])").pdf("flat", ["x"]).density(1)
        0.25
        """
        return Builder(self._statements, as_list(observables)).pdf(name)

    @checked
    def workspace(
        self,
        name: str,
        data: object,
        *,
        poi: Pois = (),
        channel: str | None = None,
        selection: str | None = None,
        weight: Listing | None = None,
        frequencies: bool = False,
        ranges: FitRegion | str | None = None,
        conditional: Sequence[Observable | str] = (),
        constraints: Sequence[Pdf | str] = (),
        bins: Bins | Mapping[str, Bins] | None = None,
        chi2: bool = False,
    ) -> Workspace:
        """The pdf of this name with its data. The options are those of a pdf.

        ``constraints`` may be names too, and ``ranges`` the names of ranges, as in "left,right".

        >>> shapes = factory("Gaussian::peak(x[0,10],mean[5,0,10],1)")
        >>> shapes.workspace("peak", {"x": [4.0, 5.0, 7.5]}, poi="mean").pois
        ('mean',)
        """
        if isinstance(data, Mapping) and data and not data.keys() & self._statements.definitions.keys():
            observables = self._observables([self._opened(part) for part in data.values()])  # given by state
        else:
            data = self._opened(data)
            observables = self._observables([data])
        builder = Builder(self._statements, observables)
        external = [_constraint(builder, item) for item in constraints]
        if isinstance(ranges, str):
            ranges = boxes_named(ranges, self._named_ranges)
        options = DataOptions(poi, channel, selection, weight, frequencies, ranges, conditional, external, bins, chi2)
        return workspace_of(builder.pdf(name), data, options)

    @checked
    def model(
        self,
        name: str,
        data: object,
        *,
        poi: Pois = (),
        channel: str | None = None,
        selection: str | None = None,
        weight: Listing | None = None,
        frequencies: bool = False,
        ranges: FitRegion | str | None = None,
        conditional: Sequence[Observable | str] = (),
        constraints: Sequence[Pdf | str] = (),
        bins: Bins | Mapping[str, Bins] | None = None,
        chi2: bool = False,
    ) -> Model:
        """The likelihood of ``data`` under the pdf of this name. The options are those of ``workspace``.

        >>> import templfit
        >>> shapes = factory("Gaussian::peak(x[-10,20],mean[5,0,10],1)")
        >>> round(templfit.fit(shapes.model("peak", {"x": [4.0, 5.0, 7.5]})).values["mean"], 3)
        5.5
        """
        workspace = self.workspace(
            name,
            data,
            poi=poi,
            channel=channel,
            selection=selection,
            weight=weight,
            frequencies=frequencies,
            ranges=ranges,
            conditional=conditional,
            constraints=constraints,
            bins=bins,
            chi2=chi2,
        )
        return workspace.model()

    @property
    def _unnamed_column(self) -> str | None:
        """A plain array, or an axis without a name, holds the first variable that has only a range."""
        return next((name for name, item in self._statements.variables.items() if len(item.items) == 2), None)

    def _opened(self, data: object) -> Table | Uhi:
        return data if not isinstance(data, dict) and isinstance(data, Uhi) else open_table(data, self._unnamed_column)

    def _observables(self, tables: Sequence[Table | Uhi]) -> list[str]:
        variables = self._statements.variables
        found = [name for name in variables if any(self._has(table, name) for table in tables)]
        if not found:
            example = self._unnamed_column or next(iter(variables), "x")
            raise InputError(f"the data have no column that is named as a variable, such as {example!r}")
        return found

    def _has(self, table: Table | Uhi, name: str) -> bool:
        if isinstance(table, Table):
            return table.has(name)
        names = axis_names(table)
        return name in names if any(names) else name == self._unnamed_column


def _constraint(builder: Builder, given: Pdf | str) -> Pdf:
    pdf = builder.pdf(given) if isinstance(given, str) else given
    if not isinstance(pdf, Pdf):
        raise InputError(f"the simultaneous pdf {given!r} cannot be a constraint")
    return pdf
