"""A sampler for posteriors with several modes: Hamiltonian steps within a mode, and Metropolis jumps between modes.

Each peak has a frame, in which it is about standard normal. A walker's state is a point u and a frame k, with the
density p(u) r_k(u), where the frames' shares r_k add up to 1 at every point. Every move keeps that density, so u
follows the posterior however the frames overlap and however poorly they fit. Only the speed depends on them.
"""

from dataclasses import dataclass

import numpy as np

from templfit.base.arrays import Array
from templfit.engine.compiled import Matrices, Mixture, glide_rows
from templfit.infer.sampling.density import Density, Unbounded
from templfit.infer.sampling.peaks import Landscape

_FEWEST_WALKERS = 64  # Side by side, they cost a small model little more than one does.
_WALKERS_PER_FRAME = 4
_SETTLING = (15, 15, 20)  # sweeps between updates of the frames, while each walker stays in its mode
_MIXING = (20, 20, 30, 30)  # likewise, with jumps
_SPLITTING = 30  # sweeps before frames are split
_MOST_SPLITTINGS = 4
_SHORT_STEP = 0.25  # in widths
_TAIL = 5.0  # degrees of freedom of the Student t that stands for a mode; its tails are heavier than the mode's
_ACCEPTANCE = 0.8
_FIRST_STEP = 0.5
_LONGEST_STEP = 1.2
_STEP_SCATTER = (0.2, 1.3)  # Short steps get into narrow places.
_TRAJECTORY = 3.0  # the longest, in widths: half a swing across a Gaussian
_MOST_LEAPS = 32
_EVEN_SHARE = 0.3  # of the jumps go to all frames alike, so that none is forgotten
_INERTIA = 10.0  # A frame counts as this many points when it is updated.


@dataclass
class _Frame:
    """u = centre + root z. The leading parameters depend only on the first coordinates of z."""

    centre: Array
    root: Array

    def adapt(self, leading: Array, points: Array) -> None:
        """Move and stretch to cover these values of the leading parameters. The others follow as they did."""
        count = len(leading)
        z = np.linalg.solve(self.root[leading, :count], (points - self.centre[leading]).T).T
        shift = z.sum(axis=0) / (len(z) + _INERTIA)
        spread = ((z - shift).T @ (z - shift) + _INERTIA * np.eye(count)) / (len(z) + _INERTIA)
        self.centre = self.centre + self.root[:, :count] @ shift
        self.root[:, :count] = self.root[:, :count] @ np.linalg.cholesky(spread)


def _log_student(z: Array) -> Array:
    logarithm: Array = -(_TAIL + z.shape[-1]) / 2 * np.log1p(np.square(z).sum(axis=-1) / _TAIL)
    return logarithm


class Walkers:
    """Markov chains that run side by side. They start in all the modes, and are independent once warmed up."""

    def __init__(self, density: Density, landscape: Landscape, seed: int) -> None:
        self._random = np.random.default_rng(seed)
        self._unbounded = Unbounded(density, landscape.peaks)
        self._leading = landscape.leading
        order = np.concatenate([self._leading, np.setdiff1d(np.arange(len(density.free)), self._leading)])
        self._frames = [_Frame(*self._unbounded.gaussian(peak, order)) for peak in landscape.peaks]
        self._weights = np.full(len(self._frames), 1 / len(self._frames))
        self._steps = np.full(len(self._frames), _FIRST_STEP)
        self._index_frames()
        self.count = max(_FEWEST_WALKERS, _WALKERS_PER_FRAME * len(self._frames))
        self._labels = np.arange(self.count) % len(self._frames)
        scatter = 0.5 * self._random.normal(size=(self.count, len(order)))
        self._u = self._centres[self._labels] + self._roots.times(self._labels, scatter)
        self._heights, self._gradients = self._unbounded.log(self._u)

    @property
    def all_allowed(self) -> bool:
        return bool((self._heights > -np.inf).all())

    def warm_up(self) -> None:
        for sweeps in _SETTLING:
            self._tune(sweeps, with_jumps=False)
        for _ in range(_MOST_SPLITTINGS):
            if not self._bent_frames():
                break
            self._tune(_SPLITTING, with_jumps=True, with_splits=True)
        for sweeps in _MIXING:
            self._tune(sweeps, with_jumps=True)

    def run(self, length: int, thinning: int, kept: Array) -> Array:
        """[walkers, length, kept]: the model's parameters at these positions, after every ``thinning`` sweeps."""
        drawn = np.empty((self.count, length, len(kept)))
        for draw in range(length):
            for _ in range(thinning):
                self._change_frames()
                self._glide()
            drawn[:, draw] = self._unbounded.parameters(self._u)[:, kept]
        return drawn

    def _index_frames(self) -> None:
        count = len(self._leading)
        self._centres = np.array([frame.centre for frame in self._frames])
        roots = np.array([frame.root for frame in self._frames])
        self._roots = Matrices(roots)
        self._inverses = Matrices(np.linalg.inv(roots))
        self._log_volumes = np.linalg.slogdet(roots)[1]
        leading_roots = roots[:, self._leading, :count]
        log_tops = np.log(self._weights) - np.linalg.slogdet(leading_roots)[1]
        leading_inverses = Matrices(np.linalg.inv(leading_roots))
        self._mixture = Mixture(self._centres[:, self._leading], leading_inverses, log_tops, _TAIL)

    def _tune(self, sweeps: int, *, with_jumps: bool, with_splits: bool = False) -> None:
        """Adapt the steps after each sweep, and the frames at the end."""
        frames = len(self._frames)
        visits = []
        for sweep in range(sweeps):
            if with_jumps:
                self._change_frames()
            summed = np.bincount(self._labels, self._glide() - _ACCEPTANCE, frames)
            surplus = summed / (np.bincount(self._labels, minlength=frames) + 1)
            self._steps = np.minimum(self._steps * np.exp(2 * surplus / np.sqrt(1 + sweep)), _LONGEST_STEP)
            visits.append((self._labels.copy(), self._u[:, self._leading]))
        labels, points = map(np.concatenate, zip(*visits[sweeps // 4 :], strict=True))
        for k in self._bent_frames() if with_splits else ():
            self._split(k, labels, points)
        frames = len(self._frames)
        for k, frame in enumerate(self._frames):
            frame.adapt(self._leading, points[labels == k])
        if with_jumps:
            self._weights = (np.bincount(labels, minlength=frames) + 1) / (len(labels) + frames)
        self._index_frames()

    def _bent_frames(self) -> list[int]:
        """Those that need short steps, as on a ring, and for which there are walkers to spare."""
        room = self.count // _WALKERS_PER_FRAME - len(self._frames)
        bent = (self._steps < _SHORT_STEP) & (np.bincount(self._labels, minlength=len(self._frames)) > 1)
        return [k for k in np.argsort(-self._weights).tolist() if bent[k]][:room]

    def _split(self, k: int, labels: Array, points: Array) -> None:
        """Give half of the ``points`` of a frame the label of a new one, across the parameter that varies most."""
        inside = labels == k
        if not inside.any():
            return
        # The spread of a parameter at given values of the others is about one over the size of the gradient.
        steepness = np.abs(self._gradients[self._labels == k][:, self._leading]).mean(axis=0)
        values = points[:, np.argmax(points[inside].std(axis=0) * steepness)]
        labels[inside & (values > np.median(values[inside]))] = len(self._frames)
        self._frames.append(_Frame(self._frames[k].centre.copy(), self._frames[k].root.copy()))
        self._steps = np.append(self._steps, self._steps[k])

    def _shares(self, u: Array) -> Array:
        """[walkers, frames]: how much each point belongs to each frame."""
        return self._mixture.shares_at(u[:, self._leading])

    def _log_share(self, u: Array, labels: Array) -> Array:
        logarithm: Array = np.log(self._shares(u)[np.arange(self.count), labels])
        return logarithm

    def _accept(self, u: Array, labels: Array, heights: Array, gradients: Array, correction: Array) -> None:
        """Metropolis's rule. ``correction`` is the logarithm of the odds of the reverse proposal."""
        gain = heights + self._log_share(u, labels) - self._heights - self._log_share(self._u, self._labels)
        moves = -self._random.exponential(size=self.count) < gain + correction
        self._u[moves] = u[moves]
        self._labels[moves] = labels[moves]
        self._heights[moves] = heights[moves]
        self._gradients[moves] = gradients[moves]

    def _change_frames(self) -> None:
        """Draw a frame for each point where it is, and then try both kinds of jump."""
        thresholds = self._shares(self._u).cumsum(axis=1)[:, :-1]
        self._labels = (self._random.random((self.count, 1)) > thresholds).sum(axis=1)
        self._jump(afresh=False)
        self._jump(afresh=True)

    def _jump(self, *, afresh: bool) -> None:
        """To the same place in another frame, or ``afresh`` to new values of the leading parameters there."""
        chances = (1 - _EVEN_SHARE) * self._weights + _EVEN_SHARE / len(self._frames)
        labels = self._random.choice(len(chances), self.count, p=chances)
        odds = self._log_volumes - np.log(chances)
        correction = odds[labels] - odds[self._labels]
        z = self._inverses.times(self._labels, self._u - self._centres[self._labels])
        if afresh:
            count = len(self._leading)
            fresh = self._random.normal(size=(self.count, count))
            fresh /= np.sqrt(self._random.chisquare(_TAIL, (self.count, 1)) / _TAIL)
            correction += _log_student(z[:, :count]) - _log_student(fresh)
            z[:, :count] = fresh
        u = self._centres[labels] + self._roots.times(labels, z)
        self._accept(u, labels, *self._unbounded.log(u), correction)

    def _glide(self) -> Array:
        """One Hamiltonian trajectory in each walker's frame. Returns the chances that its error in energy leaves."""
        steps = self._steps[self._labels] * self._random.uniform(*_STEP_SCATTER, self.count)
        typical_step = np.exp(self._weights @ np.log(self._steps)) * np.mean(_STEP_SCATTER)
        most = int(min(np.ceil(_TRAJECTORY / typical_step), _MOST_LEAPS))
        first = self._random.normal(size=self._u.shape)
        leaps = int(self._random.integers(1, most + 1))
        u, heights, gradients, momenta = glide_rows(
            self._unbounded.target, self._roots, self._labels, self._u, self._gradients, first, steps, leaps
        )
        correction = (np.square(first) - np.square(momenta)).sum(axis=1) / 2
        chances: Array = np.nan_to_num(np.exp(np.minimum(heights - self._heights + correction, 0)))
        self._accept(u, self._labels, heights, gradients, correction)
        return chances
