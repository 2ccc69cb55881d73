"""From a pdf with data to a workspace and its likelihood."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from templfit.base.arguments import checked
from templfit.model.pdfs.node import PdfNode
from templfit.model.pdfs.variables import Listing, Observable, Parameter

Bins = int | Sequence[float]  # their number, or their edges
FitRegion = Mapping[str, Listing] | Sequence[Mapping[str, Listing]]  # ranges by observable, or a union of such boxes
Pois = str | Parameter | Sequence[str | Parameter]


@dataclass(frozen=True)
class DataOptions:
    """``Declarable.workspace`` explains them."""

    poi: Pois
    channel: str | None
    selection: str | None
    weight: Listing | None
    frequencies: bool
    ranges: FitRegion | None
    conditional: Sequence[Observable | str]
    constraints: Sequence[PdfNode]
    bins: Bins | Mapping[str, Bins] | None
    chi2: bool


class Declarable:
    """What makes a workspace once it is given data.

    Reading data and compiling a likelihood belong to higher layers. So ``templfit.unbinned``, where users get their
    pdfs, supplies ``declare``, and the types that these methods return cannot be named here.
    """

    declare: ClassVar[Callable[["Declarable", object, DataOptions], object]]

    def __getstate__(self) -> dict[str, object]:
        """A copy names the function, so that the process that unpacks it imports what supplies it."""
        return vars(self) | {"_supplier": vars(Declarable).get("declare")}

    @checked
    def workspace(
        self,
        data: object,
        *,
        poi: Pois = (),
        channel: str | None = None,
        selection: str | None = None,
        weight: Listing | None = None,
        frequencies: bool = False,
        ranges: FitRegion | None = None,
        conditional: Sequence[Observable | str] = (),
        constraints: Sequence[PdfNode] = (),
        bins: Bins | Mapping[str, Bins] | None = None,
        chi2: bool = False,
    ) -> Any:
        """This pdf with its data as a ``templfit.Workspace``, to save, convert or combine.

        ``data`` are arrays by observable, one array, a table, a file or a histogram. ``selection`` is a formula of
        their columns. ``weight`` is an array, a column or a formula; with ``frequencies`` it counts repeated events.
        ``ranges`` limits the fit, by observable, to a pair of ends or a list of pairs; a list of such mappings is the
        union of these boxes. ``conditional`` observables are given, not described. ``constraints`` are pdfs of
        parameters. ``bins`` is a number or edges, or such by observable: a histogram is then fitted, with ``chi2`` by
        least squares. The ``channel`` is named after the pdf.

        >>> from templfit import unbinned as u
        >>> peak = u.Gaussian(u.Observable("x", 0, 10), u.Parameter("mean", 5, 0, 10), 1)
        >>> peak.workspace([4.0, 5.0, 7.5], poi="mean").pois
        ('mean',)
        """
        options = DataOptions(
            poi, channel, selection, weight, frequencies, ranges, conditional, constraints, bins, chi2
        )
        return Declarable.declare(self, data, options)

    @checked
    def model(
        self,
        data: object,
        *,
        poi: Pois = (),
        channel: str | None = None,
        selection: str | None = None,
        weight: Listing | None = None,
        frequencies: bool = False,
        ranges: FitRegion | None = None,
        conditional: Sequence[Observable | str] = (),
        constraints: Sequence[PdfNode] = (),
        bins: Bins | Mapping[str, Bins] | None = None,
        chi2: bool = False,
    ) -> Any:
        """The likelihood of ``data`` as a ``templfit.Model``. The options are those of ``workspace``.

        >>> import templfit
        >>> from templfit import unbinned as u
        >>> peak = u.Gaussian(u.Observable("x", -10, 20), u.Parameter("mean", 5, 0, 10), 1)
        >>> round(templfit.fit(peak.model([4.0, 5.0, 7.5])).values["mean"], 3)
        5.5
        """
        workspace = self.workspace(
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
