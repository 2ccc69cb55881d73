"""What is written: names that are true to the content, failed writes, lost workers, and the points of a patchset."""

import operator
import os
import resource
import subprocess
import sys

import pytest
from models import counting, counting_limit, two_bins

import templfit
from templfit.base import cluster
from templfit.base.parallel import Workers
from templfit.cli import run

WORKSPACE = templfit.load(two_bins())


@pytest.mark.parametrize(
    "words",
    [
        "fit -o fit.root",
        "fit -o fit.ROOT.gz",
        "cls -o cls.pdf",
        "sort -o sorted.tar.gz",
        "prune --report removed.csv",
        "yields -o yields.csv",
        "yields --table latex -o yields.json",
        "report -o page.pdf",
        "convert --to hs3 -o model.root",
        "convert --to xml -o model.json",
        "convert --to datacard -o card.xml",
        "cls --toys 10 --checkpoint run.gz",
    ],
)
def test_a_name_that_promises_another_format_is_refused(words, write, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert run([*words.split(), str(write("input", two_bins()))]) == 2
    assert "this output is" in capsys.readouterr().err
    assert os.listdir() == ["input"]


def test_names_that_promise_nothing_else_are_taken(tmp_path):
    fit = templfit.fit(WORKSPACE.model())
    for name in ("fit", "fit.mH125.5", "fit.txt", "fit.JSON.GZ"):
        fit.save(tmp_path / name)
        assert templfit.load_result(tmp_path / name) == fit
    assert (tmp_path / "fit.JSON.GZ").read_bytes().startswith(b"\x1f\x8b")
    for saved in (fit, WORKSPACE):
        with pytest.raises(templfit.InputError, match=r"not a \.xml file"):
            saved.save(tmp_path / "x.xml")


def failure(arguments, **options):
    program = [sys.executable, "-B", "-m", "templfit", *map(str, arguments)]
    done = subprocess.run(program, stderr=subprocess.PIPE, text=True, **options)
    assert done.returncode == 2
    (line,) = done.stderr.splitlines()
    return line


def test_a_closed_pipe_ends_in_one_line(write):
    reader, writer = os.pipe()
    os.close(reader)
    with os.fdopen(writer) as pipe:
        line = failure(["sort", write("model.json", two_bins())], stdout=pipe)
    assert line == "error: standard output: cannot be written: Broken pipe"


def test_a_full_disk_ends_in_one_line_and_keeps_the_old_file(write, tmp_path):
    def fill_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    old = write("sorted.json", "old")
    assert "cannot be written" in failure(["sort", write("model.json", two_bins()), "-o", old], preexec_fn=fill_disk)
    assert old.read_text() == "old"
    assert sorted(os.listdir(tmp_path)) == ["model.json", "sorted.json"]


def test_a_local_worker_that_dies_ends_the_run():
    with Workers(os._exit, workers=2) as workers, pytest.raises(templfit.FitError, match="a worker process died"):
        workers.map(operator.call, [1, 1])


def test_workers_start_while_standard_error_is_redirected():
    code = """
import contextlib, io, operator
from templfit.base.parallel import Workers
with contextlib.redirect_stderr(io.StringIO()), Workers(10, workers=2) as workers:
    print(workers.map(operator.add, [1, 2]))
"""
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[11, 12]\n"


@pytest.mark.filterwarnings("ignore")
def test_a_cluster_that_loses_all_workers_ends_the_run(monkeypatch):
    from distributed import LocalCluster

    monkeypatch.setattr(cluster, "PATIENCE", 0.2)
    monkeypatch.setattr(cluster, "_POLL", 0.1)
    options = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, processes=False, **options) as local, Workers(10, scheduler=local) as workers:
        assert workers.map(operator.add, [1, 2]) == [11, 12]
        local.scale(0)
        local.sync(local._correct_state)
        with pytest.raises(templfit.FitError, match="all Dask workers were lost"):
            workers.map(operator.add, [1, 2])


@pytest.mark.parametrize("options", [{}, {"points": 4}, {"toys": 50, "values": [0.5, 1, 2, 4, 8]}])
def test_the_limits_of_a_patchset_keep_each_points_values(options, tmp_path):
    signals = {100: 10.0, 200: 5.0}
    points = {f"m{mass}": ([mass], templfit.load(counting(22.0, signal, 20.0))) for mass, signal in signals.items()}
    background = points["m100"][1]
    patchset = templfit.PatchSet.create(background, points, labels=["mass"])
    for shard in (1, 2):
        part = templfit.scan_patchset(background, patchset, "limit", shard=(shard, 2), workers=1, **options)
        part.save(tmp_path / f"{shard}.json")
    merged = templfit.merge([tmp_path / "2.json", tmp_path / "1.json"])
    assert [point["values"] for point in merged.points] == [(100,), (200,)]
    assert [row[:2] for row in next(merged.tables()).rows] == [["m100", 100], ["m200", 200]]
    assert templfit.plot.draw(merged).axes[0].get_xlim() == (100, 200)
    for point, signal in zip(merged.points, signals.values(), strict=True):
        assert len(point["poi_values"]) == len(point["curves"])
        if "toys" not in options:
            assert point["observed"] == pytest.approx(counting_limit(22.0, signal, 20.0), rel=1e-3)
