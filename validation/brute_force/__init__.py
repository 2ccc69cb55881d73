"""Compares templfit with brute force on seeded models whose likelihood is not one parabola.

    python -m validation.brute_force --models 1000 --cache references.json

A model is quadratic, periodic or interfering in its POI, has one-sided variations, or is a weak peak. Each has its own
-2 ln L, which shares no code with templfit, and reference answers from dense grids and many starts. For one seed,
`print(compare(seed))` gives the verdict and `draw(seed).likelihood.workspace()` the input.

A model agrees if all of this holds:

- The lowest -2 ln L is within 0.01 of the reference, and the best POI is where the reference's profile is within 0.01
  of its minimum. So any of several equal minima will do.
- The interval's pieces contain the region in which the statistic is 0.02 below its threshold, and lie within that in
  which it is 0.02 above. At 68% this is 0.5% of a piece's width. A shallower piece or gap may be missing.
- The observed limit, the five expected ones and the excluded ranges likewise lie between those that follow when the
  statistics move by 0.02, or by 2% where they are below 1.
- Each end may be off by a further 0.1% of its position or of its piece's width, whichever is less.

A limit is the largest value that is not excluded. If the top of the stated range is excluded, only the range counts.
Otherwise a periodic POI has an infinite limit, and any other is followed until it is excluded and its yields cannot
turn back. If that takes more than 4,096 times the upper bound, any larger limit agrees. Excluded ranges are compared
inside the stated range.

Where the definition of q-tilde leaves room, the reference reads it as follows. A best fit that presses on the POI's
upper bound moves to the lowest minimum above it if the POI only scales a signal, and else to the first, since a formula
has no meaning far outside its range. The Asimov data have their best fit at 0. Among equal minima, the nearest may be
that in the POI or in all parameters.
"""

from validation.brute_force.comparison import compare
from validation.brute_force.drawing import draw

__all__ = ["compare", "draw"]
