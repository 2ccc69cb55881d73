"""The observed counts of a channel, checked against the card's observation line."""

from templfit.base.errors import InputError
from templfit.formats.datacard.card import Card, Key, ShapesLine
from templfit.formats.datacard.samples import FROM_HISTOGRAM
from templfit.formats.datacard.shapes import Shapes
from templfit.model.channels import Axis
from templfit.model.parts import rounded


def stated_count(card: Card, channel: str) -> float:
    count = card.observations.get(channel)
    if count is None or count < 0:
        with card.at(card.observation_line or card.rate_line, f"channel {channel!r}"):
            raise InputError("a counting channel needs its count on an observation line")
    return count


def observed_histogram(card: Card, shapes: Shapes, channel: str, line: ShapesLine) -> tuple[list[float], Axis]:
    with card.at(line.line, f"channel {channel!r}"):
        histogram = shapes.read(line, Key(channel, card.data_name))
    counts = rounded(histogram.values, single_precision=True).tolist()
    check_observation(card, channel, sum(counts))
    return counts, Axis(edges=tuple(histogram.edges[0].tolist()))


def check_observation(card: Card, channel: str, total: float) -> None:
    stated = card.observations.get(channel, FROM_HISTOGRAM)
    tolerance = 0.005 * stated if stated else 0.01  # Combine's
    if stated == FROM_HISTOGRAM or abs(total - stated) <= tolerance:
        return
    line = card.observation_line or card.rate_line
    if total == 0:  # Blinded cards are like this.
        card.warn(line, f"the data of channel {channel!r} are empty; as in Combine, its observation is ignored")
        return
    with card.at(line, f"channel {channel!r}"):
        raise InputError(f"the observation is {stated:g} but the histogram has {total:g}; write -1 to use that")
