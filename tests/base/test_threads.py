import os
import subprocess
import sys

SCRIPT = """
import numpy
from threadpoolctl import threadpool_info, threadpool_limits
from templfit.base.threads import one_thread

def counts():
    return sorted({library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"})

@one_thread
def failing():
    print(counts())
    raise ValueError

one_thread(counts)()
import scipy.linalg
threadpool_limits(2)
try:
    failing()
except ValueError:
    print(counts())
"""


def counts_during_and_after(script=SCRIPT, **variables):
    environment = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    return subprocess.check_output([sys.executable, "-c", script], env=environment | variables, text=True).split()


def test_blas_has_one_thread_during_a_verb_even_if_it_was_loaded_late():
    assert counts_during_and_after() == ["[1]", "[2]"]


def test_a_chosen_number_of_threads_is_left_alone():
    assert counts_during_and_after(OMP_NUM_THREADS="2") == ["[2]", "[2]"]


IN_THE_MIDDLE = """
import numpy
from threadpoolctl import threadpool_info
from templfit.base.threads import one_thread

def counts():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}

@one_thread
def verb():
    import templfit.engine.lapack
    return counts()

before = counts()
print(verb() == {1}, counts() == before)
"""

OVERLAPPING = """
import threading
import numpy
from threadpoolctl import threadpool_info, threadpool_limits
from templfit.base.threads import one_thread

def counts():
    return [library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"]

threadpool_limits(2)
entered, may_leave = threading.Event(), threading.Event()
first = threading.Thread(target=one_thread(lambda: (entered.set(), may_leave.wait())))
first.start()
entered.wait()

@one_thread
def second():
    may_leave.set()
    first.join()
    return counts()

print(second(), counts())
"""


def test_the_blas_of_scipy_is_limited_as_soon_as_it_is_loaded():
    assert counts_during_and_after(IN_THE_MIDDLE) == ["True", "True"]


def test_blas_stays_limited_until_the_last_of_two_threads_is_done():
    assert counts_during_and_after(OVERLAPPING) == ["[1]", "[2]"]
