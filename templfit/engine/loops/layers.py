"""The second derivatives of the yields in a layer's variables and anything else, weighted by the counts' slopes."""

from templfit.engine.loops.bins import SCALES_CELLS
from templfit.engine.loops.crew import Room
from templfit.engine.loops.slopes import Slopes
from templfit.engine.loops.vectors import fill, multiply
from templfit.engine.native import Vector, native


@native
def add_bends_with_columns(panel: Vector, slopes: Slopes, block: int, tile: int, layer: int, room: Room) -> None:
    """That includes the parameters behind the later layers that are no leaves."""
    bins = slopes.pattern.bins(tile)
    weights = slopes.counts.slopes[slopes.pattern.bin_starts[tile] :]
    values = slopes.prediction.layer_values[slopes.table.lane_starts[layer] :]
    lanes = room.first
    for link in range(slopes.table.link_starts[layer], slopes.table.link_starts[layer + 1]):
        strip = slopes.table.link_strips[link]
        multiply(lanes, weights, slopes.link_slopes[slopes.table.link_lane_starts[link] :], bins)
        slopes.add_through_scale(panel, strip, lanes)
        if slopes.table.layer_kinds[layer] == SCALES_CELLS:
            multipliers = slopes.prediction.multipliers[slopes.table.cell_starts[strip] :]
            for b in range(bins):
                lanes[b] = weights[b] * multipliers[b] / values[b]
            slopes.add_through_template(panel, block, strip, lanes, room)
    for other in range(max(layer + 1, slopes.table.first_shared_layer(tile)), slopes.table.layer_starts[tile + 1]):
        if find_bends_with_layer(lanes, slopes, tile, layer, other):
            slopes.add_through_layer(panel, other, lanes, bins)


@native
def find_bends_with_layer(lanes: Vector, slopes: Slopes, tile: int, layer: int, other: int) -> bool:
    """Returns whether there are any: whether the two scale the same strip. Links are in the order of their strips."""
    if slopes.table.layer_kinds[layer] != SCALES_CELLS or slopes.table.layer_kinds[other] != SCALES_CELLS:
        return False
    bins = slopes.pattern.bins(tile)
    weights = slopes.counts.slopes[slopes.pattern.bin_starts[tile] :]
    values = slopes.prediction.layer_values[slopes.table.lane_starts[other] :]
    strips = slopes.table.link_strips
    has_any = False
    partner = slopes.table.link_starts[other]
    end = slopes.table.link_starts[other + 1]
    for link in range(slopes.table.link_starts[layer], slopes.table.link_starts[layer + 1]):
        while partner < end and strips[partner] < strips[link]:
            partner += 1
        if partner == end or strips[partner] != strips[link]:
            continue
        if not has_any:
            fill(lanes, 0.0, bins)
            has_any = True
        of_link = slopes.link_slopes[slopes.table.link_lane_starts[link] :]
        for b in range(bins):
            lanes[b] += weights[b] * of_link[b] / values[b]
    return has_any
