import os
import signal
import threading
import time
import warnings

import numpy as np
import pytest

from templfit.base import threads
from templfit.base.cores import paid_cores
from templfit.base.errors import InputWarning, announce
from templfit.base.parallel import Workers


def test_work_in_the_engine_shares_one_object_between_threads():
    def meet(barrier, _):
        barrier.wait(60)
        return os.getpid(), threading.get_ident(), np.geterr()["over"]

    with np.errstate(over="raise"), Workers(threading.Barrier(3), workers=3, in_engine=True) as pool:
        processes, identities, settings = map(set, zip(*pool.map(meet, range(3)), strict=True))
    assert processes == {os.getpid()}
    assert len(identities) == 3
    assert settings == {"raise"}


def test_threads_do_not_nest(monkeypatch):
    monkeypatch.setattr(threads, "_default_count", lambda: 4)
    with threads.fit_threads(None), Workers(None, workers=2, in_engine=True) as pool:
        assert threads.fit_thread_count() == 4
        assert pool.map(lambda *_: threads.fit_thread_count(), range(2)) == [1, 1]


def test_tasks_are_silent_but_the_caller_is_not():
    def complain(barrier, _):
        announce(["from a task"])
        barrier.wait(60)

    barrier = threading.Barrier(2)
    with warnings.catch_warnings(record=True) as caught, Workers(barrier, workers=2, in_engine=True) as pool:
        warnings.simplefilter("always")
        for _ in pool.unordered(complain, range(4)):
            announce(["from the caller"], InputWarning)
    assert [str(warning.message) for warning in caught] == ["from the caller"] * 4


@pytest.mark.parametrize("failure", [ZeroDivisionError, KeyboardInterrupt])
def test_a_failure_ends_the_threads_that_are_still_busy(failure):
    def endless(barrier, task):
        barrier.wait(60)
        if task == 0 and failure is ZeroDivisionError:
            raise ZeroDivisionError
        if task == 0:
            time.sleep(0.1)
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        while True:
            threads.stop_if_abandoned()
            time.sleep(0.001)

    before = set(threading.enumerate())
    with pytest.raises(failure), Workers(threading.Barrier(2), workers=2, in_engine=True) as pool:
        pool.map(endless, range(2))
    assert set(threading.enumerate()) <= before


def sleep_or_fail(seconds, fails):
    if fails:
        raise ZeroDivisionError
    time.sleep(seconds)


def test_a_failure_ends_the_processes_that_are_still_busy():
    with pytest.raises(ZeroDivisionError), Workers(10**6, workers=2) as pool:
        pool.map(sleep_or_fail, [False, True])


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, None),
        ({"cpu.max": "max 100000\n"}, None),
        ({"cpu.max": "250000 100000\n"}, 3),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, None),
        ({"cpu/cpu.cfs_quota_us": "50000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 1),
    ],
)
def test_the_quota_of_a_container(files, cores, tmp_path):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert paid_cores(tmp_path) == cores
