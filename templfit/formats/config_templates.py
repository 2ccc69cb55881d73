"""Where each histogram of a build config comes from, once all its levels are taken together."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from templfit.base.errors import InputError, located
from templfit.base.lists import as_list
from templfit.edit.histograms import EDGE_TOLERANCE, Histogram
from templfit.expression.of_events import EventFormula, parse_of_events
from templfit.formats.config import (
    BuildConfig,
    ChannelConfig,
    Origin,
    SampleConfig,
    SystematicConfig,
    Varied,
    filled_in,
)
from templfit.formats.filling import Binning, Variation
from templfit.formats.orders import Order, Orders

_USE_BRANCHES = 'shift the branch everywhere, as in branches = {x = "1.1 * x"}'


@dataclass(frozen=True)
class _Request:
    channel: ChannelConfig
    sample: SampleConfig
    systematic: SystematicConfig | None

    def path(self, text: str) -> str:
        systematic = (self.systematic.path or self.systematic.name) if self.systematic else ""
        return filled_in(text, self.channel.path or self.channel.name, self.sample.path or self.sample.name, systematic)

    def formulas(self, *texts: str | None) -> tuple[EventFormula, ...]:
        return tuple(parse_of_events(self.path(text)) for text in texts if text is not None)


class Templates:
    """Orders them, and keeps track of which shifted branches any formula uses."""

    def __init__(self, config: BuildConfig, source: str, orders: Orders) -> None:
        self._config = config
        self._source = source
        self._orders = orders
        self._is_used: dict[tuple[str, str], bool] = {}  # by systematic and branch

    def order(
        self,
        channel: ChannelConfig,
        sample: SampleConfig,
        systematic: SystematicConfig | None = None,
        varied: Varied | None = None,
    ) -> Order:
        """The keys of the variation replace the sample's, which replace the top level's and the channel's."""
        config = self._config
        place = f"{self._source}: channel {channel.name!r}, sample {sample.name!r}"
        if systematic:
            place += f", systematic {systematic.name!r}"
        varied = varied or Varied()
        with located(place):
            if varied.sample is not None:
                sample = config.sample_named(varied.sample)
            request = _Request(channel, sample, systematic)
            nominal = Origin(file=config.file, histogram=config.histogram, tree=config.tree).under(sample)
            origin = nominal.under(varied)
            scale = sample.scale * varied.scale * (config.luminosity if sample.simulated else 1.0)
            files = [request.path(file) for file in as_list(origin.file or ())]
            if files and origin.tree is not None and origin.histogram is None:
                binning, variation = self._how_to_fill(request, varied)
                return self._orders.of_trees(files, request.path(origin.tree), binning, variation, place, scale)
            if files and origin.histogram is not None and origin.tree is None:
                self._refuse_event_keys(request, varied)
                order = self._orders.of_histograms(files, request.path(origin.histogram), scale)
                _check_edges(channel, self._orders[order])
                return order
            raise InputError("give a 'file', and either a 'histogram' or a 'tree'")

    def check_shifts_act(self) -> None:
        """A misspelt branch would leave its systematic without effect."""
        for (systematic, branch), is_used in self._is_used.items():
            if not is_used:
                cause = f"it shifts {branch!r}, which no cut, variable or weight uses"
                raise InputError(f"{self._source}: systematic {systematic!r}: {cause}")

    def _refuse_event_keys(self, request: _Request, varied: Varied) -> None:
        sample = request.sample
        stated = {
            "selection": (self._config.selection, request.channel.selection, sample.selection, varied.selection),
            "weight": (self._config.weight if sample.simulated else None, sample.weight, varied.weight),
            "reweight": (varied.reweight,),
            "variable": (varied.variable,),
            "branches": (varied.branches,),
        }
        for key, values in stated.items():
            if any(value is not None for value in values):
                remedy = "; 'scale' multiplies it by a number" if key.endswith("weight") else ""
                raise InputError(f"{key!r} cannot be applied to a histogram{remedy}")

    def _how_to_fill(self, request: _Request, varied: Varied) -> tuple[Binning, Variation]:
        config = self._config
        channel = request.channel
        sample = request.sample
        origin = Origin().under(sample).under(varied)
        cuts = request.formulas(config.selection, channel.selection)
        if varied.selection is not None and varied.has_same_events:
            _refuse_cut_without_migration(cuts, request.formulas(sample.selection), *request.formulas(varied.selection))
        selections = cuts + request.formulas(origin.selection)
        weights = request.formulas(config.weight if sample.simulated else None, origin.weight, varied.reweight)
        variables, shifts = _varied_variables(request, varied)
        if varied.variable is not None and not shifts:
            _refuse_variable_without_migration(request, variables, selections if varied.selection is None else cuts)
        for name, text in (varied.branches or {}).items():
            column = _column_named(name)
            (shifts[column],) = request.formulas(text)
            key = (request.systematic.name if request.systematic else "", name)
            is_used = any(column in formula.reads for formula in (*variables, *selections, *weights))
            self._is_used[key] = is_used or self._is_used.get(key, False)
        return Binning(variables, _axes(channel), selections), Variation(weights, tuple(shifts.items()))


def _column_named(name: str) -> str:
    """An item of a list, such as jet_pt[0], can be shifted as well as a branch."""
    return parse_of_events(f"`{name}`").only_name or name


def _varied_variables(request: _Request, varied: Varied) -> tuple[tuple[EventFormula, ...], dict[str, EventFormula]]:
    """And the shifts that they imply: a branch that is varied as a variable is varied in the cuts too."""
    nominal = request.formulas(*as_list(request.channel.variable or ()))
    if varied.variable is None:
        return nominal, {}
    variables = request.formulas(*as_list(varied.variable))
    names = [variable.only_name for variable in nominal]
    if varied.branches is not None:
        raise InputError("give either 'variable' or 'branches', which acts in the variable too")
    if None in names or len(names) != len(variables) or varied.selection is not None:
        return variables, {}
    return nominal, {name: variable for name, variable in zip(names, variables, strict=True) if name}


def _refuse_variable_without_migration(
    request: _Request, varied: Sequence[EventFormula], cuts: Sequence[EventFormula]
) -> None:
    """A formula does not tell how each of its branches moves, so the cuts on them would stay behind."""
    nominal = request.formulas(*as_list(request.channel.variable or ()))
    in_variable = {name for formula in nominal if formula not in varied for name in formula.branches}
    if shared := sorted(name for cut in cuts for name in cut.branches & in_variable):
        raise InputError(f"its 'variable' would not move events across the cut on {shared[0]!r}; {_USE_BRANCHES}")


def _refuse_cut_without_migration(
    cuts: Sequence[EventFormula], of_sample: Sequence[EventFormula], varied: EventFormula
) -> None:
    """A varied selection replaces only the sample's, so no event could enter the channel through it."""
    in_cuts = {name for cut in cuts for name in cut.branches}
    in_sample = {name for selection in of_sample for name in selection.branches}
    if cuts and (varied.branches & in_cuts or varied.branches - in_sample):
        remedy = f"{_USE_BRANCHES}, or state a further cut as 'reweight'"
        raise InputError(f"its 'selection' cannot change the channel's; {remedy}")


def _check_edges(channel: ChannelConfig, histogram: Histogram) -> None:
    """A channel may state them for those of its samples that come from trees."""
    if not channel.edges:
        return
    stated = _axes(channel)
    has_same_shape = list(map(len, stated)) == list(map(len, histogram.edges))
    if not (has_same_shape and np.allclose(np.concatenate(stated), np.concatenate(histogram.edges), EDGE_TOLERANCE, 0)):
        raise InputError("the histogram does not have the channel's 'edges'; 'rebin' merges its bins")


def _axes(channel: ChannelConfig) -> tuple[tuple[float, ...], ...]:
    """The edges of each."""
    of_one_axis = tuple(edge for edge in channel.edges if not isinstance(edge, tuple))
    return tuple(edges for edges in channel.edges if isinstance(edges, tuple)) or (of_one_axis,)
