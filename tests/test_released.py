"""What a released version wrote opens whole. The files in ``released/`` were written by that version."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

import templfit

RELEASED = Path(__file__).parent / "released"
WORKSPACES = [
    (listed.parent / f"{name}.json", digest)
    for listed in sorted(RELEASED.glob("*/digests.json"))
    for name, digest in json.loads(listed.read_text()).items()
]


def within(old, new):
    """``new`` without the keys that have been added since."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {key: within(old[key], new[key]) for key in old if key in new}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return list(map(within, old, new))
    return new


@pytest.mark.parametrize(("path", "digest"), WORKSPACES, ids=[path.stem for path, _ in WORKSPACES])
def test_a_workspace_keeps_its_content_and_digest(path, digest):
    workspace = templfit.load(path)
    assert workspace.digest() == digest
    assert workspace.to_dict() == json.loads(path.read_text())
    # A process of its own has imported only what loading imports.
    fitted = subprocess.run([sys.executable, "-m", "templfit", "fit", path], capture_output=True, text=True)
    assert fitted.returncode == 0, fitted.stderr


@pytest.mark.parametrize("path", sorted(RELEASED.glob("*/results/*.json")), ids=lambda path: path.stem)
def test_a_result_keeps_all_its_keys_and_prints(path, tmp_path):
    result = templfit.load_result(path)
    result.save(tmp_path / "again.json")
    old = json.loads(path.read_text())
    assert within(old, json.loads((tmp_path / "again.json").read_text())) == old
    assert str(result)
