"""What all methods of combineTool.py share. Every job runs here and now, in this process."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from templfit.base.errors import FitError, listing
from templfit.cli.cms.arguments import Options, option, switch
from templfit.cli.cms.inputs import shell_words


@dataclass(frozen=True, kw_only=True)
class Tool(Options):
    method: str | None = option("--method", "-M")
    is_dry_run: bool = switch("--dry-run")

    accepted = """
        --job-mode= --job-dir= --prefix-file= --task-name= --parallel= --merge= --sub-opts= --memory= --cores=
        --crab-area= --custom-crab= --custom-crab-post=
    """
    refused = "--pre-cmd --post-job-cmd --crab-extra-files"

    def run(self, others: list[str]) -> None:
        """``others`` are the words that it does not know."""
        raise NotImplementedError


def as_passed_on(words: Iterable[str]) -> list[str]:
    """Combine's tool hands its words to a shell, so scripts put a second pair of quotes around patterns."""
    return [part for word in words for part in (shell_words(word) if set(word) & set("'\" ") else [word])]


def run_all(jobs: Iterable[Callable[[], object]]) -> None:
    """A failed fit does not stop the others."""
    failures = []
    for job in jobs:
        try:
            job()
        except FitError as error:
            failures.append(str(error))
    if failures:
        raise FitError(listing(failures, 3))
