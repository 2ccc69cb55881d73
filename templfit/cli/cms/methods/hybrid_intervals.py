"""The rows and lines of a Feldman-Cousins interval from a grid of saved points."""

import math

from templfit.base.errors import FitError
from templfit.cli.cms.job import Job
from templfit.infer.feldman_cousins import FeldmanCousinsResult


def report_pieces(job: Job, result: FeldmanCousinsResult) -> None:
    """An end at a bound, or beyond the tested values, has no row."""
    lines = []
    for ends, errors in zip(result.pieces[job.poi], result.piece_errors, strict=True):
        texts = []
        for end, error in zip(ends, errors, strict=True):
            is_crossing = math.isfinite(end) and error > 0
            texts.append(f"{end:g} (+/- {error:g})" if is_crossing else "")
            if is_crossing:
                job.add_row(1 - result.cl, end, error)
        low, high = texts
        if low and high:
            lines.append(f"  {low} < {job.poi} < {high}")
        elif low or high:
            lines.append(f" {job.poi} > {low}" if low else f" {job.poi} < {high}")
    if not lines:
        raise FitError(f"the tested values of {job.poi} enclose no end of the interval")
    job.say(" -- HybridNew -- ", f"found {100 * result.cl:g} % confidence regions", *lines)
