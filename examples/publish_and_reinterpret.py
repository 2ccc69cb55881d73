"""Publish a background workspace with a patchset; then, as a reader, test its signals and a new one."""

import tempfile
from pathlib import Path

import templfit

analysis = templfit.load(Path(__file__).with_name("search.json"))


def signal_patch(yields):
    modifiers = [{"name": "mu", "type": "normfactor", "data": None}]
    sample = {"name": "signal", "data": yields, "modifiers": modifiers}
    return [{"op": "add", "path": "/channels/0/samples/-", "value": sample}]


with tempfile.TemporaryDirectory() as record:
    background = templfit.prune(analysis, samples=["signal"])
    points = {
        "m300": ([300], signal_patch([5, 16, 15, 4, 1, 0, 0])),
        "m600": ([600], signal_patch([0, 0, 0, 0, 2, 9, 8])),
    }
    background.save(Path(record, "background.json"))
    templfit.PatchSet.create(background, points, labels=["mass"]).save(Path(record, "patchset.json"))

    published = templfit.load(Path(record, "background.json"))
    print(templfit.scan_patchset(published, templfit.load_patchset(Path(record, "patchset.json")), "limit"))

own = templfit.load(published, patches=[signal_patch([1, 3, 6, 8, 9, 3, 1])]).model()
print(templfit.hypotest(own))
print(templfit.simplify(own, "signal_region"))
