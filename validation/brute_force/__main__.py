"""The command: compares many models, and fails if more than 5 in 1,000 disagree."""

import sys
from concurrent.futures import ProcessPoolExecutor
from itertools import count, islice
from pathlib import Path

import click
from tabulate import tabulate

from validation.brute_force import cache
from validation.brute_force.comparison import CHECKS, compare
from validation.brute_force.drawing import KINDS, draw, kind_of

ALLOWED_PER_THOUSAND = 5


def _kinds(context, option, text):
    kinds = text.split(",")
    for kind in kinds:
        click.Choice(list(KINDS)).convert(kind, option, context)
    return kinds


@click.command(help="Compare templfit's fits, intervals and limits with brute force.")
@click.option("--models", type=click.IntRange(1), default=1000, show_default=True, help="How many to compare.")
@click.option("--first", type=click.IntRange(0), default=0, help="The first seed.")
@click.option("--kinds", default=",".join(KINDS), show_default=True, callback=_kinds, help="Skip seeds of other kinds.")
@click.option("--cache", "path", type=click.Path(dir_okay=False, path_type=Path), help="Keep the references here.")
@click.option("--workers", type=click.IntRange(1), default=1, help="The number of processes.")
def main(models, first, kinds, path, workers):
    seeds = list(islice((seed for seed in count(first) if kind_of(seed) in kinds), models))
    cases = [draw(seed) for seed in seeds]
    known = cache.read(path)
    references = [known.get(cache.key_of(case)) for case in cases]
    comparisons = []
    with ProcessPoolExecutor(workers) as pool:
        results = (pool.map if workers > 1 else map)(compare, seeds, references)
        for case, cached, comparison in zip(cases, references, results, strict=True):
            if path and cached is None:
                cache.append(path, case, comparison.reference)
            if comparison.disagreements:
                click.echo(comparison)
            comparisons.append(comparison)

    rows = [_row(kind, [each for each in comparisons if each.kind == kind]) for kind in kinds]
    headers = ["kind", "models", "agree", *(f"wrong {verb}" for verb in CHECKS), "templfit's CPU (s)"]
    click.echo(tabulate([*rows, _row("all", comparisons)], headers, floatfmt=".1f"))
    disagreeing = [each for each in comparisons if each.disagreements]
    if 1000 * len(disagreeing) > ALLOWED_PER_THOUSAND * models:
        sys.exit(1)


def _row(label, comparisons):
    wrong_verbs = [{disagreement.verb for disagreement in each.disagreements} for each in comparisons]
    wrong = [sum(verb in verbs for verbs in wrong_verbs) for verb in CHECKS]
    return [label, len(comparisons), wrong_verbs.count(set()), *wrong, sum(each.seconds for each in comparisons)]


if __name__ == "__main__":
    main()
