"""The stored parameters of autoMCStats, and the ``auto_mc_stats`` that gives the same."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from templfit.base.errors import InputError
from templfit.formats.roofit.stored.nodes import Constant, Node, Variable
from templfit.formats.rootobjects.record import DamageError
from templfit.model.channels import AutoMCStats, BinChoice, Channel
from templfit.model.mcstats import BinErrors, Cell, plan_bin_errors, pooled_counts, prefix_of

# The entries of bintypes_.
_POOLED = 1
_POISSON = 2
_GAUSSIAN = 3

_USUAL_THRESHOLD = 10
_SWITCHED_OFF = -1


@dataclass
class StoredBinErrors:
    """As ``BinErrors`` has them."""

    pooled: dict[int, str] = field(default_factory=dict)
    gaussian: dict[Cell, str] = field(default_factory=dict)
    poisson: dict[Cell, tuple[str, float]] = field(default_factory=dict)
    variables: dict[str, Variable] = field(default_factory=dict)

    @property
    def separate_bins(self) -> set[int]:
        return {position for _, position in (*self.gaussian, *self.poisson)}

    def equals(self, plan: BinErrors) -> bool:
        return self.pooled == plan.pooled and self.gaussian == plan.gaussian and self.poisson == plan.poisson


def stored_bin_errors(node: Node) -> StoredBinErrors:
    """Of a CMSHistErrorPropagator or a CMSHistSum."""
    stored = StoredBinErrors()
    entries = [
        (row, position, kind)
        for position, kinds in enumerate(node.members.arrays("bintypes_"))
        for row, kind in enumerate(kinds.tolist())
        if kind in (_POOLED, _POISSON, _GAUSSIAN)
    ]
    parameters = node.arguments("binpars_")
    if len(parameters) != len(entries):
        raise DamageError(f"{node!r} has {len(parameters)} parameters for {len(entries)} errors")
    for (row, position, kind), parameter in zip(entries, parameters, strict=True):
        match parameter, parameter.arguments("_compRSet"):
            case _, [Variable() as variable, Constant(value=inverse)] if kind == _POISSON and 0 < inverse <= 1:
                stored.poisson[row, position] = (variable.name, float(round(1 / inverse)))
            case Variable() as variable, _ if kind == _POOLED:
                stored.pooled[position] = variable.name
            case Variable() as variable, _ if kind == _GAUSSIAN:
                stored.gaussian[row, position] = variable.name
            case _:
                raise InputError(f"{node!r} has {parameter!r} where autoMCStats has a parameter")
        stored.variables[variable.name] = variable
    return stored


def with_auto_mc_stats(
    channel: Channel, stored: StoredBinErrors, prefix: str, start: Mapping[str, float]
) -> tuple[Channel, BinErrors | None]:
    """The card's threshold is not stored, so this finds one that gives the stored parameters."""
    if not stored.variables:
        return channel.replace(auto_mc_stats=AutoMCStats(threshold=_SWITCHED_OFF, include_signal=False)), None
    stated_prefix = None if prefix == prefix_of(channel) else prefix
    for options in _candidates(channel, stored, start):
        candidate = channel.replace(auto_mc_stats=options.replace(prefix=stated_prefix))
        plan = plan_bin_errors(candidate, start)
        if stored.equals(plan):
            return candidate, plan
    raise InputError("its parameters for the errors of the templates are not those that autoMCStats makes")


def _candidates(channel: Channel, stored: StoredBinErrors, start: Mapping[str, float]) -> Iterator[AutoMCStats]:
    separate = stored.separate_bins
    largest_count = max((count for _, count in stored.poisson.values()), default=0)
    for include_signal in (False, True):
        counts = pooled_counts(channel, start, include_signal)
        least = int(max([largest_count, *(counts.get(position, 0) for position in separate)]))
        if 0 < least < _USUAL_THRESHOLD:
            yield AutoMCStats(threshold=_USUAL_THRESHOLD, include_signal=include_signal)
        yield AutoMCStats(threshold=least, include_signal=include_signal)

    # The parameters have moved since Combine chose, as in the snapshot of a fit.
    choices: list[BinChoice] = [
        "pooled" if position in stored.pooled else "separate" if position in separate else "none"
        for position in range(channel.bins)
    ]
    yield AutoMCStats(threshold=int(largest_count), choices=tuple(choices))
