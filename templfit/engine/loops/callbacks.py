"""Calls from compiled loops to Python, such as to a user's function."""

from collections.abc import Callable
from math import nan
from typing import final

import numpy as np


@final
class Guard:
    """Native code cannot unwind. So the first exception is kept, later calls give NaN, and the loop soon ends."""

    _error: BaseException | None

    def call(self, function: Callable[..., float | None], arguments: tuple[object, ...]) -> float:
        if self._error is not None:
            return nan
        try:
            with np.errstate(all="ignore"):
                result = function(*arguments)
                return 0.0 if result is None else result
        except BaseException as error:
            self._error = error
            return nan

    def raise_kept(self) -> None:
        error = self._error
        self._error = None
        if error is not None:
            raise error
