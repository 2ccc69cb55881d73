"""What a conversion cannot carry over, by how much it matters."""

import math
import shlex
from collections.abc import Iterable

from templfit.base.errors import ConversionWarning, Findings, InputError, announce
from templfit.model.channels import Channel
from templfit.model.declared import CorrelatedBlock
from templfit.model.parameters import ParameterSet

SIGNATURE = "Written by templfit"
OPEN_BOUND = 1e6  # stands for no bound where a format needs one; MINUIT loses its precision in a much wider range
_AS_GOOD_AS_INFINITE = 1e20
_NEAR_SIGMAS = 2.9  # a bound at 3 sigma or more is taken not to stop a fit
_MOST_LABELLED_BINS = 100  # A larger parameter is named as a whole, since listing its labels is slow.


def finite_range(item: ParameterSet, component: int = 0) -> tuple[float, float]:
    """The bounds for a format in which every range is stated. A default bound must not become one that stops a fit."""
    low, high = item.limits(component)
    start = item.inits[component]
    far = OPEN_BOUND * max(1.0, abs(start))
    finite_low = -far if low <= -_AS_GOOD_AS_INFINITE else min(low, start)
    finite_high = far if high >= _AS_GOOD_AS_INFINITE else max(high, start)
    return finite_low, finite_high


class Losses:
    """Collects them during one conversion. ``settle`` then refuses it, or warns."""

    def __init__(self, source: str, target: str, lossy: bool = False) -> None:
        """``lossy`` says whether the results may change."""
        self.source = source
        self.target = target
        self.lossy = lossy
        self._impossible = Findings(source)
        self._changes = Findings(source)
        self._minor = Findings(source)

    def impossible(self, what: str, place: str) -> None:
        self._impossible.oddity(f"{self.target} cannot express {what}", place)

    def changes(self, what: str, place: str) -> None:
        """There is a stand-in, but the results differ."""
        self._changes.oddity(f"in {self.target}, {what}", place)

    def minor(self, what: str, place: str) -> None:
        """It matters only far from the fit, or not to the numbers at all."""
        self._minor.oddity(f"in {self.target}, {what}", place)

    def masks_and_floor(self, channel: Channel, highest_floor: float) -> None:
        """The target fits every bin, and has no floor above ``highest_floor``."""
        place = f"channel {channel.name!r}"
        name = shlex.quote(channel.name)
        if channel.masked_bins.all():
            remedy = f"remove it with: templfit prune -c {name}"
            self.impossible("a channel that is not fitted (masked, or a validation region)", f"{place} ({remedy})")
        elif channel.masked_bins.any():
            remedy = f"remove each with: templfit prune --bin {name} {channel.masked_bins.argmax()}"
            self.impossible("masked bins", f"{place} ({remedy})")
        if (channel.floor or 0) > highest_floor:
            self.impossible("a raised floor under the yields", place)

    def blinding(self, channel: Channel) -> None:
        """Without it, what stands in for the blinded data would be fitted as if it had been observed."""
        if channel.blinded:
            self.impossible("blinded bins", f"channel {channel.name!r}")

    def correlations(self, blocks: Iterable[CorrelatedBlock]) -> None:
        for block in blocks:
            self.changes("correlations between constraints are dropped", ", ".join(block.labels[:3]))

    def priors(self, items: Iterable[ParameterSet]) -> None:
        """What no other format says of constraints."""
        for item in items:
            if (nearest := _sigmas_to_cut(item)) < math.inf:
                report = self.changes if nearest < _NEAR_SIGMAS else self.minor
                report("a Gaussian is not cut to the range of its measured value", f"parameter {item.name!r}")
            if item.flat_prior and not all(item.fixed):
                self.minor("a flat prior is dropped, so hybrid toys do not draw", f"parameter {item.name!r}")

    def bounds(
        self,
        item: ParameterSet,
        low: float,
        high: float,
        component: int = 0,
        *,
        open_below: bool = False,
        open_above: bool = False,
    ) -> None:
        """The target gives a parameter this range. That matters if either range is near enough to stop a fit."""
        if item.fixed[component]:
            return
        our_low, our_high = item.limits(component)
        lowest = 0.0 if item.constraint in ("poisson", "gamma") else -math.inf
        differing = []
        if not _is_same_bound(our_low, low, open_below, widest=lowest):
            differing.append((our_low, low))
        if not _is_same_bound(our_high, high, open_above, widest=math.inf):
            differing.append((our_high, high))
        if not differing:
            return
        matters = any(_can_stop_fit(item, component, ours, theirs) for ours, theirs in differing)
        report = self.changes if matters else self.minor
        name = item.labels[component] if item.size < _MOST_LABELLED_BINS else item.name
        report("the range is the format's own", f"parameter {name!r}")

    def settle(self) -> None:
        """Refuse the conversion, or warn of what it loses."""
        impossible = self._impossible.warnings()
        changes = self._changes.warnings()
        if impossible:
            raise self._refusal("is not possible", impossible)
        if changes and not self.lossy:
            raise self._refusal("would change the results (allow it with --lossy, or lossy=True)", changes)
        announce(changes + self._minor.warnings(), ConversionWarning)

    def _refusal(self, verdict: str, reasons: Iterable[str]) -> InputError:
        lines = [reason.removeprefix(f"{self.source}: ") for reason in reasons]
        return InputError("\n  ".join([f"{self.source}: converting to {self.target} {verdict}:", *lines]))


def _sigmas_to_cut(item: ParameterSet) -> float:
    """From the measured value of a free component to the nearest end of its range."""
    components = zip(item.auxdata_bounds, item.auxdata, item.sigmas, item.fixed, strict=False)
    distances = (
        abs(end - measured) / sigma
        for ends, measured, sigma, is_fixed in components
        for end in ends
        if end is not None and not is_fixed
    )
    return min(distances, default=math.inf)


def _is_same_bound(ours: float, theirs: float, theirs_is_open: bool, widest: float) -> bool:
    """``widest`` is as far as the parameter has a meaning on this side."""
    if math.isclose(ours, theirs, rel_tol=1e-4, abs_tol=1e-6):
        return True
    return ours == widest and (theirs_is_open or abs(theirs) >= OPEN_BOUND)


def _can_stop_fit(item: ParameterSet, component: int, ours: float, theirs: float) -> bool:
    """Whether either of two bounds is within the parameter's reach."""
    is_constrained = item.constraint != "none"
    if is_constrained and math.isinf(ours):
        return False  # Where the source has no bound, the constraint is what limits the parameter.
    reach = _NEAR_SIGMAS * item.sigmas[component] if is_constrained and item.sigmas else math.inf
    start = item.inits[component]
    return min(abs(ours - start), abs(theirs - start)) < reach
