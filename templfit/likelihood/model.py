"""The public model: the terms of a likelihood, with their data and the names by which a user knows them."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np

from templfit.base.arguments import checked
from templfit.base.arrays import Array
from templfit.base.errors import InputError, announce, listing, located
from templfit.base.tables import Displayed, Table
from templfit.edit.yields import Yields, YieldsByName, checked_yields, notes_on_filled, with_yields
from templfit.expression import Expression
from templfit.likelihood.auxiliary import AuxiliaryLayout
from templfit.likelihood.blinded import Blinded
from templfit.likelihood.constraints import Constraints
from templfit.likelihood.counts import Bins
from templfit.likelihood.data import ChannelData, Data, DataLike
from templfit.likelihood.given import given_counts
from templfit.likelihood.kernel import FitRoom
from templfit.likelihood.layout import Binning, Layout
from templfit.likelihood.parameters import Parameters, Values
from templfit.likelihood.protocol import EdgeFinder, Evaluation, Likelihood
from templfit.likelihood.rescaling import Rescaling
from templfit.likelihood.selection import Selection
from templfit.likelihood.sweeps import Sweeps
from templfit.likelihood.total import Terms
from templfit.model.declared_model import DeclaredModel
from templfit.model.samples import SampleKey

if TYPE_CHECKING:
    from templfit.likelihood.binned.sums import SampleSums
    from templfit.likelihood.envelopes import Envelopes


class _Variant:
    """What ``with_yields`` has made of a compiled model."""

    def __init__(self, origin: "Model", yields: Yields) -> None:
        self.origin = origin
        self.yields = yields

    @cached_property
    def workspace(self) -> DeclaredModel:
        """Fits do not need it, and making it takes longer than they do."""
        return with_yields(self.origin.workspace, self.yields)

    def digest(self) -> str:
        return self.workspace.digest()


class Model(Displayed):
    """A likelihood with its observed data. Get one from ``Workspace.model()``.

    >>> model = templfit.load("examples/search.json").model()
    >>> model.pois
    ('mu',)
    """

    def __init__(
        self,
        workspace: DeclaredModel,
        parameters: Parameters,
        bins: Bins,
        *,
        pois: tuple[str, ...],
        mask: Selection,
        blinded: Blinded,
        choices: Mapping[str, Sequence[str]],
        notes: Sequence[str],
        compile_alike: Callable[[DeclaredModel], "Model"],
    ) -> None:
        """``compile_alike`` compiles another workspace with the same choices."""
        self.outline = workspace  # It has the names and settings of ``self.workspace``, but perhaps other yields.
        self._variant: _Variant | None = None
        self._rescaling: Rescaling | None = None  # for the samples of the latest call of ``with_yields``
        self._compile_alike = compile_alike
        self.source = workspace.source
        self.parameters = parameters
        self.constraints = Constraints(parameters, workspace.declared.blocks)
        self.bins = bins
        self.pois = pois
        self.mask = mask  # what is predicted but not fitted
        self.blinded = blinded
        self.choices = choices  # what results record about how the model was made
        with located(self.source):
            self._compile()
            self._check(self.observed)
        self.warnings = (*workspace.warnings, *notes, *self._notes_on_events())

    def _compile(self) -> None:
        terms = Terms.compile(self.workspace, self.parameters, self.constraints, self.bins, self.pois)
        self.terms = terms.without(self.mask)
        channels = self.workspace.channels
        only_pdfs = all(sample.pdf is not None for channel in channels for sample in channel.samples)
        self._layout = Layout(
            source=self.source,
            binned={channel.name: Binning.of(channel, self.bins.channels[channel.name]) for channel in channels},
            unbinned={channel.name: channel.space for channel in terms.events.channels} if terms.events else {},
            auxiliary=AuxiliaryLayout(self.parameters, self.constraints),
            blank=self.blinded.data,
            lone_pdf=only_pdfs and len(self.workspace.all_channels) == 1,
        )
        counts = np.concatenate([[], *(self.workspace.observations[channel.name].counts for channel in channels)])
        self.observed = Data(
            counts=np.where(self._layout.blank.bins, 0.0, counts)[None],
            auxiliary=self.constraints.observed[None],
            events=terms.events.observed(self._layout.blank) if terms.events else None,
            layout=self._layout,
        )

    def _notes_on_events(self) -> list[str]:
        notes = self.terms.events.notes if self.terms.events else {}
        return [f"{self.source}: {note}" for name in notes if not self.observed.lacks(name) for note in notes[name]]

    @property
    def workspace(self) -> DeclaredModel:
        return self._variant.workspace if self._variant else self.outline

    @property
    def channels(self) -> Mapping[str, slice]:
        """The binned channels, with their places among all bins."""
        return self.bins.channels

    @property
    def event_channels(self) -> list[str]:
        """The names of the unbinned channels."""
        return [channel.name for channel in self.outline.unbinned_channels]

    @property
    def named_formulas(self) -> Mapping[str, Expression]:
        return self.outline.declared.formulas

    @property
    def digest(self) -> Callable[[], str]:
        return self._variant.digest if self._variant else self.outline.digest

    # What users call

    def data(self, given: DataLike = None) -> Data:
        """The observed data, or ``given`` as data of this model.

        Data of any model are matched by name. Counts by channel are completed with the observed ones.

        >>> model = templfit.load("examples/search.json").model()
        >>> model.data({"top_control": [90, 60, 30]})["top_control"]
        array([90., 60., 30.])
        """
        if given is None:
            return self.observed
        if not isinstance(given, Data | Mapping):
            raise InputError("data must be counts by channel name, or data made by templfit, such as Asimov data")
        data = given if isinstance(given, Data) else self._by_channel(given)
        made_for = data.layout or self._layout
        if data.counts.shape != (1, made_for.bins) or data.auxiliary.shape != (1, made_for.auxiliary.parameters.size):
            raise InputError(f"the data must be one data set of {made_for.source}, with {made_for.bins} bins")
        data = data.matched_to(self._layout)
        counts = data.counts[0]
        if names := self.bins.names(~np.isfinite(counts) | ((counts < 0) & ~self.bins.gaussian)):
            raise InputError(f"counts must be finite and not negative: {listing(names)}")
        self._check(data)
        return data

    def _by_channel(self, given: Mapping[str, ChannelData]) -> Data:
        """A lone unbinned channel needs no name: ``given`` may be its columns."""
        unbinned = self.event_channels
        if not self.bins and len(unbinned) == 1 and unbinned[0] not in given:
            given = {unbinned[0]: dict(given)}
        self.blinded.refuse_given(given, self.bins)
        data = replace(self.observed, label="given counts")
        if self.terms.events:
            data = replace(data, events=self.terms.events.given(given, self.observed), label="given data")
        binned = {name: values for name, values in given.items() if name not in unbinned}
        return replace(data, counts=given_counts(binned, self.bins, self.observed.counts))

    def _check(self, data: Data) -> None:
        for term in self.terms.all:
            term.check(data)

    @checked
    def twice_nll(self, values: Values | None = None, *, data: DataLike = None) -> float:
        """-2 ln L with all constants. Parameters that are not named keep their initial values.

        >>> model = templfit.load("examples/search.json").model()
        >>> rise = model.twice_nll({"mu": 3}) - model.twice_nll({"mu": 0})
        """
        chosen = self.data(data)
        if not chosen.simulated:
            self.blinded.refuse_real_value(self.source)
        model = self.for_data(chosen)
        x = self.parameters.vector(values)
        with np.errstate(all="ignore"):
            nll = model.evaluate(x[None], chosen).value + model.constant(chosen)
        return float(2 * nll[0])

    @checked
    def yields(self, values: Values | None = None) -> dict[str, Array]:
        """The expected counts of each binned channel.

        >>> model = templfit.load("examples/search.json").model()
        >>> background = model.yields({"mu": 0})["signal_region"]
        """
        counts = self.expected_counts(self.parameters.vector(values)[None])[0]
        return {name: counts[bins] for name, bins in self.channels.items()}

    @checked
    def with_yields(self, yields: YieldsByName) -> "Model":
        """A model in which some samples have other yields, given by channel and by sample. It shares what was compiled.

        In each bin, a sample's variations and errors keep the relative size that they have in the workspace. Where
        its yield there is 0, they keep their absolute size.

        >>> model = templfit.load("examples/search.json").model()
        >>> other = model.with_yields({"signal_region": {"signal": [0, 0, 1, 3, 9, 6, 1]}})
        """
        with located(self.source):
            by_sample = checked_yields(self.outline, yields)
        return self.with_checked_yields(by_sample)

    def tables(self) -> Iterator[Table]:
        (channels,) = self.workspace.tables()
        choices = "".join(f"; {key}: {listing(names)}" for key, names in self.choices.items())
        title = f"Model of {self.source}: {self.workspace.extent()}; POI: {listing(self.pois) or 'none'}{choices}"
        yield replace(channels, title=title)
        yield from self.parameters.tables()

    # The protocol ``Likelihood``

    @property
    def batch_size(self) -> int:
        return self.terms.batch_size

    @property
    def sweeps(self) -> Sweeps:
        return self.terms.sweeps

    @property
    def has_peaks(self) -> bool:
        return self.terms.has_peaks

    @property
    def edge_finders(self) -> Sequence[EdgeFinder]:
        return self.terms.edge_finders

    @property
    def envelopes(self) -> "Envelopes | None":
        return self.terms.envelopes

    def category(self, number: int, data: Data) -> tuple[Likelihood, Data]:
        return self.terms.category(number, data)

    def evaluate(self, x: Array, data: Data, softness: float = 0.0) -> Evaluation:
        return self.terms.evaluate(x, data, softness)

    def compiled(self, data: Data) -> FitRoom | None:
        return self.terms.compiled(data)

    def coarse(self, data: Data) -> Data | None:
        return self.terms.coarse(data)

    # What inference needs besides

    def constant(self, data: Data) -> Array:
        """What turns a value into -ln L."""
        return sum((term.constant(data) for term in self.terms.all), np.zeros(1))

    def expected_counts(self, x: Array) -> Array:
        """[points, bins]"""
        return self.terms.kernel.counts(x)

    @property
    def sample_sums(self) -> "SampleSums":
        if self.terms.binned is None:
            raise InputError(f"{self.source}: the model has no binned channel")
        return self.terms.binned.sums

    def expected(self, x: Array) -> Data:
        """Asimov data: every count, event and auxiliary value at its expectation."""
        data = self._unfilled(len(x), "Asimov")
        for term in self.terms.all:
            data = term.expect(x, data)
        return data

    def draw(self, x: Array, generators: Sequence["np.random.Generator"], count: int) -> Data:
        """``count`` toys from each generator, at one point or at one each, with the observed auxiliary data."""
        data = self._unfilled(count * len(generators), "toys")
        for term in self.terms.all:
            data = term.draw(x, generators, count, data)
        return data

    def _unfilled(self, sets: int, label: str) -> Data:
        counts = np.empty((sets, self.bins.size))
        auxiliary = np.empty((sets, self.parameters.size))
        return Data(counts, auxiliary, label, simulated=True, layout=self._layout)

    def rates(self, expected: Data) -> tuple[list[float], list[float]]:
        """The Poisson means of two Asimov sets, in the same cells."""
        first: list[float] = []
        second: list[float] = []
        for term in self.terms.all:
            of_first, of_second = term.rates(expected).tolist()
            first += of_first
            second += of_second
        return first, second

    # Variants, which share all that was compiled if they can

    def with_checked_yields(self, yields: Yields) -> "Model":
        if not yields:
            return self
        earlier = self._variant or _Variant(self, {})
        variant = _Variant(earlier.origin, {**earlier.yields, **yields})
        terms = variant.origin._rescaling_of(tuple(variant.yields)).terms_for(variant.yields)
        other = self._compile_alike(variant.workspace) if terms is None else variant.origin._with_terms(terms)
        other._variant = variant
        if notes := notes_on_filled(variant.origin.outline, variant.yields):
            other.warnings = (*other.warnings, *notes)
            announce(notes)
        return other

    def _rescaling_of(self, keys: tuple[SampleKey, ...]) -> Rescaling:
        rescaling = self._rescaling  # Another thread may replace it.
        if rescaling is None or rescaling.keys != keys:
            rescaling = Rescaling(self.outline, self.terms, self.bins, self.pois, keys)
            self._rescaling = rescaling
        return rescaling

    def _with_terms(self, terms: Terms) -> Self:
        other = copy.copy(self)
        other.terms = terms
        if terms.constraints is not self.constraints:
            other.parameters = terms.parameters
            other.constraints = terms.constraints
            other._layout = replace(self._layout, auxiliary=AuxiliaryLayout(terms.parameters, terms.constraints))
            other.observed = replace(self.observed, auxiliary=terms.constraints.observed[None], layout=other._layout)
        with located(self.source):
            other._check(other.observed)
        return other

    def with_parameters(self, parameters: Parameters) -> Self:
        """With other initial values and bounds."""
        other = copy.copy(self)
        other.parameters = parameters
        if parameters.low is not self.parameters.low and self.terms.depend_on_bounds:
            other._compile()
        else:
            other.terms = replace(self.terms, parameters=parameters)
        return other

    def masking(self, mask: Selection) -> Self:
        """Without these bins and events as well."""
        other = copy.copy(self)
        other.mask = self.mask | mask
        other.terms = self.terms.without(other.mask)
        return other

    def without_data(self) -> Self:
        """The constraints alone."""
        return self.masking(Selection(np.ones(self.bins.size, bool), frozenset(self.event_channels)))

    def for_data(self, data: Data) -> Self:
        """The model to fit these data with. Of real data it leaves out what is blank."""
        if data.simulated:
            return self
        other = self.masking(self._layout.blank) if self._layout.blank else self
        if other.terms.events and data.events is not self.observed.events:
            events = other.terms.events.patterned_on(data)
            other = copy.copy(other)
            other.terms = replace(other.terms, events=events)
        return other
