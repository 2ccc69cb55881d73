"""A piece of work to be timed, and the model that it is done on."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Generic

import templfit
from validation.answers import Answer
from validation.stopwatch import Built, Outcome


@dataclass(frozen=True)
class Subject:
    """A model's files, and a folder to write in."""

    source: str
    patches: Sequence[str]
    scratch: Path

    def load(self) -> templfit.Workspace:
        return templfit.load(self.source, patches=self.patches)

    @cached_property
    def workspace(self) -> templfit.Workspace:
        return self.load()

    def new_model(self) -> "templfit.Model":
        return self.workspace.model()


@dataclass(frozen=True)
class Work(Generic[Built, Outcome]):
    """Only ``run`` is timed. It gets something newly prepared for each repeat, so that it finds nothing cached."""

    prepare: Callable[[Subject], Built]
    run: Callable[[Built], Outcome]
    answer: Callable[[Outcome], Answer] = lambda _: {}
