"""What makes a function one of the public verbs."""

import textwrap
from collections.abc import Callable
from functools import wraps
from numbers import Integral
from typing import ParamSpec, TypeVar

from templfit.base.threads import fit_threads, one_thread
from templfit.infer.blinding import without_observed
from templfit.infer.result import Result

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")

_SHARED_OPTIONS = {
    "data": "Counts by channel (the others stay as observed), or data from ``asimov`` or ``generate``.",
    "poi": "The parameter of interest, instead of the measurement's.",
    "fixed": 'The parameters to hold: names, or names with values. A name may be a group, a pattern or "constrained".',
    "start": "Values by name, or a fit, instead of the initial values. What is fixed without a value stays there.",
    "bounds": "(low, high) by name, instead of the workspace's. None leaves an end open.",
    "optimizer": '"newton", or "minuit" for MIGRAD.',
    "restarts": "Also start each fit from this many scattered points.",
    "seed": "Of the random numbers. The result does not depend on the number of workers.",
    "ensemble": '"frequentist" toys also draw the auxiliary data; "hybrid" ones draw the parameters from their priors.',
    "workers": "The number of cores to use; by default all.",
    "scheduler": "A Dask address, client or cluster to run on.",
    "progress": "Whether to show a progress bar.",
    "shard": "(i, n) does only part i of n, counted from 1. ``merge`` joins the parts.",
    "checkpoint": "A file that keeps finished work, from which the same call resumes.",
}


def verb(function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
    """The verb runs on one BLAS thread, its result passes the blinding, and its docstring gets the shared options."""

    @one_thread
    @wraps(function)
    def run(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Returned:
        workers = keywords.get("workers")  # The verb itself refuses a bad number.
        with fit_threads(int(workers) if isinstance(workers, Integral) else None):
            result = function(*arguments, **keywords)
        return without_observed(result) if isinstance(result, Result) else result

    run.__doc__ = _with_shared_options(function.__doc__ or "", list(function.__kwdefaults__ or ()))
    return run


def _with_shared_options(docstring: str, keywords: list[str]) -> str:
    """They go at the end of "Args:", which is the last section before the example."""
    summary, _, rest = docstring.partition("\n")
    text, prompt, example = textwrap.dedent(rest).partition("\n>>>")
    entries = [f"    {name}: {_SHARED_OPTIONS[name]}\n" for name in keywords if name in _SHARED_OPTIONS]
    return f"{summary}\n{text}{''.join(entries)}{prompt}{example}"
