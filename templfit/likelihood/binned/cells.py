"""Parameters of a single bin, and the yield of each cell (one sample in one bin) once they have acted.

Each bin has m slots for them. A slot multiplies cells (a gamma), adds a sample's scaled error, or adds the total
error of the bin.
"""

import numpy as np

from templfit.base.arrays import Array, diagonal_view, ranks, sum_last
from templfit.likelihood.binned.layout import Layout
from templfit.likelihood.poisson import NUDGE

_LEAST_VARIANCE = 1e-40  # keeps the total error differentiable when every scale is 0


class BinParameters:
    def __init__(self, layout: Layout) -> None:
        rows = [row for *_, row in layout.rows()]
        depth = max(len(row.gammas) for row in rows)
        gammas = [
            layout.by_cell([row.gammas[k] if k < len(row.gammas) else None for row in rows], -1) for k in range(depth)
        ]
        added = layout.by_cell([row.error_parameters for row in rows], -1)
        pooled = layout.by_cell([layout.regions[place].pooled for place, *_ in layout.rows()], -1)[..., :1]
        self.index = _slots(np.concatenate([*gammas, added, pooled], axis=-1), layout.padding)  # [G, C, B, m]
        self.gammas = [np.where(table < 0, layout.padding, table) for table in gammas]

        def members(table: Array) -> Array:
            found: Array = table[..., None, :] == self.index[..., None]
            return found

        # [G, C, B, m, S]
        self.carriers = sum((members(table) for table in gammas), np.zeros((*self.index.shape, layout.shape[3])))
        self.overlap = bool((self.carriers.sum(axis=-2) > 1).any())
        self.gain = (
            layout.by_cell([row.gain for row in rows], 1.0) if any(row.gain is not None for row in rows) else None
        )
        errors = layout.by_cell([row.errors for row in rows], 0.0)
        self.errors = members(added) * errors[..., None, :] if added.max() >= 0 else None
        self.pooled = members(pooled)[..., 0].astype(float) if pooled.max() >= 0 else None
        self.variances = errors**2


def _slots(candidates: Array, padding: int) -> Array:
    """The distinct parameters along the last axis, padded."""
    flat = np.sort(candidates.reshape(-1, candidates.shape[-1]))
    bins, places = np.nonzero(np.diff(flat, prepend=-1))
    slots = ranks(bins)
    index = np.full((len(flat), slots.max(initial=-1) + 1), padding)
    index[bins, slots] = flat[bins, places]
    return index.reshape(*candidates.shape[:-1], index.shape[1])


class CellPoint:
    def __init__(self, own: BinParameters, z: Array, scales: Array, templates: Array) -> None:
        self.own, self.z = own, z
        self.scales = scales[:, :, :, None, :]
        self.multipliers = self.scales if own.gain is None else self.scales * own.gain
        for table in own.gammas:
            self.multipliers = self.multipliers * (z.take(table, axis=1) + NUDGE)
        self.multiplied = self.yields = self.multipliers * templates  # [N, G, C, B, S]
        if own.errors is not None:
            self.yields = self.yields + self.scales * (z.take(own.index, axis=1)[..., None, :] @ own.errors)[..., 0, :]
        if own.pooled is not None:
            variances = self.scales**2 * own.variances
            self.error = np.sqrt(sum_last(variances) + _LEAST_VARIANCE)
            self.pull = sum_last(z.take(own.index, axis=1) * own.pooled)
            # Each sample takes the part of the shift that matches its part of the variance.
            self.shares = variances / self.error[..., None]
            self.yields = self.yields + self.pull[..., None] * self.shares

    def slot_weights(self) -> tuple[Array, Array]:
        """[N, G, C, B, m, S]: the derivatives of the yields and of the multipliers in each slot's parameter."""
        own = self.own
        relative = own.carriers / (self.z.take(own.index, axis=1) + NUDGE)[..., None]
        yields = relative * self.multiplied[..., None, :]
        if own.errors is not None:
            yields += own.errors * self.scales[..., None, :]
        if own.pooled is not None:
            yields += own.pooled[..., None] * self.shares[..., None, :]
        return yields, relative * self.multipliers[..., None, :]

    def slot_curvature(self, yields: Array) -> Array:
        """[N, G, C, B, m, m]: mixed derivatives of a bin, from gammas that multiply the same cell."""
        relative = self.own.carriers / (self.z.take(self.own.index, axis=1) + NUDGE)[..., None]
        mixed: Array = (yields * self.own.carriers) @ relative.mT
        diagonal_view(mixed)[...] = 0.0
        return mixed
