"""The latest results of a channel."""

import weakref
from collections.abc import Callable, Hashable
from typing import Generic, Self, TypeVar

from templfit.likelihood.events import Events

Result = TypeVar("Result")


class Latest(Generic[Result]):
    """What follows a fit starts where it ended, and a step in one channel's parameter leaves the others as they are."""

    def __init__(self, is_pure: bool) -> None:
        """Nothing is kept unless the key and the events are all that the result depends on."""
        self._is_pure = is_pure
        self._kept: tuple[Hashable, weakref.ref[Events], Result] | None = None

    def __reduce__(self) -> tuple[type[Self], tuple[bool]]:
        return type(self), (self._is_pure,)

    def once(self, key: Hashable, events: Events, compute: Callable[..., Result], *arguments: object) -> Result:
        if not self._is_pure:
            return compute(*arguments)
        kept = self._kept  # Another thread may replace it.
        if kept is None or kept[0] != key or kept[1]() is not events:
            kept = self._kept = key, weakref.ref(events), compute(*arguments)
        return kept[2]
