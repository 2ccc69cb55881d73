import shlex

import pytest
import uproot

from templfit.cli import run

# One bin, with the yield 10 r + 50 * 1.1^syst.
ONE_BIN = """imax 1
jmax 1
kmax *
shapes * * FAKE
bin a
observation 70
bin a a
process s b
process 0 1
rate 10 50
syst lnN - 1.1
theory group = syst
"""
# Without constraints, each channel measures its own signal.
TWO_BINS = """imax 2
jmax 2
kmax 0
bin ee mm
observation 70 48
bin ee ee mm mm
process x b y b
process -1 1 0 1
rate 10 50 16 40
"""


@pytest.fixture(autouse=True)
def cards(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "one.txt").write_text(ONE_BIN)
    (tmp_path / "two.txt").write_text(TWO_BINS)


@pytest.fixture
def cms(capsys):
    """Runs a command line, checks its exit status, and gives what it printed."""

    def runner(line, status=0):
        found = run(["cms", *shlex.split(line)])
        printed = capsys.readouterr()
        assert found == status, printed.err
        return printed.out + printed.err

    return runner


@pytest.fixture
def rows(cms, tmp_path):
    """Runs `combine`, and gives the branches of its tree."""

    def runner(flags):
        for path in tmp_path.glob("higgsCombine.rows.*"):
            path.unlink()
        cms(f"combine -n .rows {flags}")
        (path,) = tmp_path.glob("higgsCombine.rows.*")
        with uproot.open(path) as file:
            return file["limit"].arrays(library="np")

    return runner
