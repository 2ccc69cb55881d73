"""Many signals on one background, beside the same number of tests of models that are compiled already."""

import gc
import time
from collections.abc import Mapping

import numpy as np

import templfit
from validation.benchmark_run import Cell, Run, Table
from validation.common import atlas_workspace
from validation.random_models import rescaled
from validation.stopwatch import timed

_SIGNALS = 10_000
_ROUNDS = 20  # The two sides take turns, so that a busy machine slows both alike.
_COMPILED_PER_ROUND = 5
_PASSES = 20  # over those, so that they are as warm as the scan's model
_SPREAD = 1.0  # of each bin's logarithm, around the published signal


def many_signals(run: Run) -> Table:
    """Random signals on 1Lbb. The hypotests are of a sample of them, each patched into the JSON and compiled first."""
    yield [
        "signal",
        "ms per signal",
        "hypotest ms",
        "ratio",
        "failures",
        "largest difference",
        "with_yields ms",
        "load and compile ms",
    ]
    folder = run.corpus / "atlas" / "1Lbb"
    published = atlas_workspace(folder)
    background = templfit.load(folder / "workspace.json.gz")
    rng = np.random.default_rng(run.seed)
    table = {}
    for channel in published.channels:
        for sample in channel.samples:
            if sample.name not in [item.name for item in background.channels_by_name[channel.name].samples]:
                name = sample.name
                table[channel.name] = sample.nominal * rng.lognormal(0, _SPREAD, (_SIGNALS, channel.bins))
    compiling, _ = timed(lambda _: atlas_workspace(folder).model())
    ones = {channel: np.ones(yields.shape[1]) for channel, yields in table.items()}
    plain = templfit.add_signal(background, ones, uncertainty=0.1, name=name)
    for title, workspace in (("new, with one uncertainty", plain), ("with the published systematics", published)):
        yield [title, *_cells(workspace, name, table), 1e3 * compiling]


def _cells(workspace: templfit.Workspace, name: str, table: Mapping[str, np.ndarray]) -> list[Cell]:
    document = workspace.to_dict()
    scanning = 0.0
    testing = 0.0
    failures = 0
    difference = 0.0
    for rows in np.array_split(np.arange(_SIGNALS), _ROUNDS):
        start = time.process_time()
        result = templfit.scan_signals(workspace, {key: yields[rows] for key, yields in table.items()}, workers=1)
        scanning += time.process_time() - start
        failures += result.failures
        patches = [_patch(document, name, table, row) for row in rows[:_COMPILED_PER_ROUND]]
        models = [templfit.load(document, patches=[patch]).model() for patch in patches]
        gc.collect()
        start = time.process_time()
        tests = [[templfit.hypotest(model) for _ in range(_PASSES)][-1] for model in models]
        testing += time.process_time() - start
        found = np.column_stack([result.observed, result.expected])[: len(tests)]
        difference = max(difference, np.abs(found / [[test.cls, *test.cls_expected] for test in tests] - 1).max())
    model = workspace.model()
    swapping, _ = timed(lambda _: model.with_yields({key: {name: yields[0]} for key, yields in table.items()}))
    per_signal = scanning / _SIGNALS
    per_test = testing / (_ROUNDS * _COMPILED_PER_ROUND * _PASSES)
    return [1e3 * per_signal, 1e3 * per_test, per_signal / per_test, failures, f"{difference:.1g}", 1e3 * swapping]


def _patch(document: dict, name: str, table: Mapping[str, np.ndarray], row: int) -> list[dict]:
    """It replaces the signal by one with the yields of this row, and variations and errors in proportion."""
    operations = []
    for number, channel in enumerate(document["channels"]):
        for position, sample in enumerate(channel["samples"]):
            if sample["name"] == name:
                value = rescaled(sample, table[channel["name"]][row])
                operations.append({"op": "replace", "path": f"/channels/{number}/samples/{position}", "value": value})
    return operations
