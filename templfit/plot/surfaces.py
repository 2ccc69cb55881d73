"""Smooth surfaces through values at scattered points of a plane, whose contour at 0 has no stray loop."""

import numpy as np
from matplotlib.tri import Triangulation, UniformTriRefiner

from templfit.base.arrays import Array

_MOST_TRIANGLES = 60_000  # of the fine mesh; they are then a few pixels wide
_PENALTY_PER_SMOOTHING = 0.005  # on curvature; it evens out single points of a grid of about ten by ten
_MOST_SPLITS = 6  # Each makes four triangles of one.
_MOST_POINTS = 2000  # The spline's cost grows with the cube of this, and straight lines join more points smoothly.


class Surface:
    """A thin-plate spline, on a finer mesh that covers the same triangles. It does not extrapolate."""

    def __init__(self, coarse: Triangulation, smoothing: float) -> None:
        """With ``smoothing`` above 0 it passes near the values, and not through them."""
        self._penalty = _PENALTY_PER_SMOOTHING * smoothing
        self._places = np.column_stack([coarse.x, coarse.y])
        self._spans = np.ptp(self._places, axis=0)
        self._used = np.unique(coarse.get_masked_triangles())
        self._is_dense = len(self._places) > _MOST_POINTS
        splits = int(np.log(_MOST_TRIANGLES / len(coarse.triangles)) / np.log(4))
        self.mesh = coarse
        if not self._is_dense:
            # The fine mesh starts with the points of the coarse one.
            self.mesh = UniformTriRefiner(coarse).refine_triangulation(subdiv=min(splits, _MOST_SPLITS))

    def through(self, values: Array) -> Array:
        """Its height at each node of ``mesh``. ``values`` are those at the points of the coarse one."""
        from scipy.interpolate import RBFInterpolator  # Other figures do not wait for it.

        if self._is_dense:
            return np.nan_to_num(values)
        spline = RBFInterpolator(
            self._places[self._used] / self._spans,
            values[self._used],
            kernel="thin_plate_spline",
            smoothing=self._penalty,
        )
        heights = spline(np.column_stack([self.mesh.x, self.mesh.y]) / self._spans)
        if not self._penalty:
            heights[self._used] = values[self._used]  # without rounding errors, which could change a sign
        return self._without_strays(heights)

    def _without_strays(self, heights: Array) -> Array:
        """A spline overshoots beside a steep step. A patch of one sign without any of the points is such a ripple.

        A positive island around one point, beside a larger one, goes too. A negative one stays: that claims less.
        """
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        # A stray patch may hold another of the opposite sign, so the signs take turns.
        for is_positive in (True, False):
            has_sign = (heights > 0) == is_positive
            starts, ends = self.mesh.edges[has_sign[self.mesh.edges].all(axis=1)].T
            links = coo_array((np.ones(len(starts)), (starts, ends)), shape=(len(heights), len(heights)))
            _, patches = connected_components(links, directed=False)
            points_in_patch = np.bincount(patches[self._used], minlength=len(heights))[patches]
            has_larger_patch = (points_in_patch[has_sign] > 1).any()
            fewest_points = 2 if is_positive and has_larger_patch else 1
            is_stray = has_sign & (points_in_patch < fewest_points)
            heights = np.where(is_stray, -heights, heights)
        return heights
