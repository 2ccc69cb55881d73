"""The loops over the factors and the shifts of one strip, where a fit of templates spends most of its time.

A shift has an odd and an even size for each bin, so ``sizes`` is [shifts, 2, bins]. The odd one is multiplied by the
variable and the even one by a curve of it. As in ``panels``, a single bin has a loop of its own.
"""

from templfit.engine.loops.panels import add_sums_over_bins
from templfit.engine.loops.vectors import add_scaled, row_of
from templfit.engine.native import Index, Vector, native


@native
def add_shifts(lanes: Vector, amounts: Vector, slots: Index, sizes: Vector, count: int, bins: int) -> None:
    """``amounts`` is [slots, 2]."""
    if bins == 1:
        odd = 0.0
        even = 0.0
        for k in range(count):
            odd += amounts[2 * slots[k]] * sizes[2 * k]
            even += amounts[2 * slots[k] + 1] * sizes[2 * k + 1]
        lanes[0] += odd + even
        return
    for k in range(count):
        odd = amounts[2 * slots[k]]
        even = amounts[2 * slots[k] + 1]
        pair = row_of(sizes, k, 2 * bins)
        for b in range(bins):
            lanes[b] += odd * pair[b] + even * pair[bins + b]


@native
def add_shift_slopes(
    panel: Vector, lanes: Vector, slopes: Vector, slots: Index, columns: Index, sizes: Vector, count: int, bins: int
) -> None:
    """``slopes`` has that of each slot's curve."""
    if bins == 1:
        weight = lanes[0]
        for k in range(count):
            panel[columns[k]] += weight * (sizes[2 * k] + slopes[slots[k]] * sizes[2 * k + 1])
        return
    for k in range(count):
        target = row_of(panel, columns[k], bins)
        slope = slopes[slots[k]]
        pair = row_of(sizes, k, 2 * bins)
        for b in range(bins):
            target[b] += lanes[b] * (pair[b] + slope * pair[bins + b])


@native
def add_summed_sizes(by_shift: Vector, lanes: Vector, sizes: Vector, count: int, bins: int) -> None:
    """``by_shift`` is [shifts, 2]."""
    add_sums_over_bins(by_shift, lanes, sizes, 2 * count, bins)


@native
def add_scale_slopes(panel: Vector, lanes: Vector, log_slopes: Vector, columns: Index, count: int, bins: int) -> None:
    if bins == 1:
        weight = lanes[0]
        for k in range(count):
            panel[columns[k]] += weight * log_slopes[k]
        return
    for k in range(count):
        add_scaled(row_of(panel, columns[k], bins), log_slopes[k], lanes, bins)
