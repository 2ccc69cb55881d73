"""What the translator writes, and what it refuses."""

import os
import time
import tomllib

import pytest

from compiler import cache, targets
from compiler.build import ROOT, source_digest
from compiler.errors import BuildError
from compiler.translate import translate


@pytest.fixture
def translated(tmp_path, write):
    def translator(**modules):
        for name, text in modules.items():
            write(f"{name}.py", text)
        return translate(tmp_path, checks_bounds=False)

    return translator


def native(*lines):
    return "@native\ndef work(x: Vector, size: int) -> None:\n" + "".join(f"    {line}\n" for line in lines)


def test_a_slice_is_an_address_only_in_native_code(translated):
    python = "def outer(array: Array, x: Vector) -> None:\n    array[2:]\n    with without_gil:\n        x[3:]\n"
    source = translated(loop=native("rest = x[size:]") + python)
    assert "rest = x + size" in source
    assert "array[2:]" in source
    assert "x + 3" in source


@pytest.mark.parametrize("value", ["0", "-1", "1 if size else 2", "2 * 3"])
def test_a_counter_is_as_wide_as_an_address(translated, value):
    assert f"count = cython.cast(cython.Py_ssize_t, {value})" in translated(loop=native(f"count = {value}"))


@pytest.mark.parametrize("value", ["0.0", "True", "1 / 2", "1 if size else 0.5"])
def test_other_literals_keep_their_type(translated, value):
    assert f"number = {value}\n" in translated(loop=native(f"number = {value}"))


def test_modules_follow_their_imports_and_keep_their_private_constants(translated):
    source = translated(
        early="from templfit.engine.loops.late import work\n_HALF = 0.25\ndef quarter() -> float:\n    return _HALF\n",
        late="_HALF = 0.5\n" + native("x[0] = _HALF"),
    )
    assert source.index("x[0] = 0.5") < source.index("return 0.25")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("x[-1] = 0.0", "no negative positions"),
        ("rest = x[-2:]", "no negative positions"),
        ("rest = x[:-2]", "no negative positions"),
        ("size = len(x)", "no len"),
        ("even = x[::2]", "no step"),
        ("x[:size] = 0.0", "cannot assign to a slice"),
        ("for value in x: pass", "only over a range"),
        ("raise ValueError", "no exceptions"),
    ],
)
def test_what_native_code_cannot_do_is_refused_by_line(translated, line, cause):
    with pytest.raises(BuildError, match=rf"^loop\.py, line 3: .*{cause}"):
        translated(loop=native(line))


@pytest.mark.parametrize(
    ("modules", "message"),
    [
        ({"a": "def work(x) -> None: pass"}, "a.py, line 1: work needs the type of x"),
        ({"a": "def work(): pass"}, "needs the type of its result"),
        ({"a": "LOW, HIGH = 0, 1"}, "a statement of its own"),
        ({"a": "from .b import LOW"}, "full name"),
        ({"a": "from templfit.engine.loops.b import LOW as LEAST"}, "cannot rename"),
        ({"a": "from templfit.engine.loops.b import LOW"}, "a.py imports b.py, which is not"),
        ({"a": "LOW = 0", "b": "LOW = 1"}, "LOW is defined in a.py and again in b.py"),
        ({"a": "from templfit.engine.loops.b import B", "b": "from templfit.engine.loops.a import A"}, "in a circle"),
    ],
)
def test_modules_that_cannot_be_joined_are_refused(translated, modules, message):
    with pytest.raises(BuildError, match=message):
        translated(**modules)


def test_a_build_is_outdated_by_code_and_not_by_comments(tmp_path, write):
    digests = []
    for line in ("x[0] = 1.0", "x[0] = 1.0  # why", "x[0] = 2.0"):
        write("loop.py", native(line))
        digests.append(source_digest(tmp_path, checks_bounds=False))
    assert digests[0] == digests[1] != digests[2]


def test_the_cache_drops_the_builds_that_were_used_longest_ago(tmp_path):
    keys = [f"build{number}" for number in range(cache.KEPT_BUILDS + 2)]
    for key in keys:
        cache.folder_for(tmp_path, key)
    assert len(list(tmp_path.iterdir())) == len(keys)  # Another checkout may be using any of them.
    yesterday = time.time() - 86400
    for number, key in enumerate(keys):
        os.utime(tmp_path / key / "used", (yesterday, yesterday + number))
    cache.folder_for(tmp_path, keys[0])
    assert {path.name for path in tmp_path.iterdir()} == {keys[0], *keys[3:]}


def test_a_python_without_headers_is_refused(monkeypatch, tmp_path):
    monkeypatch.setattr("sysconfig.get_path", lambda name: tmp_path)
    with pytest.raises(BuildError, match="python3-dev"):
        targets.this_python()


def test_developers_get_the_tools_that_an_installation_uses():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text())
    assert settings["project"]["optional-dependencies"]["dev"] == settings["build-system"]["requires"]
