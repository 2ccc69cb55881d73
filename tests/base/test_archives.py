"""Archives keep to the size limits, and say what is wrong with them."""

import json
import shutil

import pytest
from models import two_bins

import templfit
from templfit.base import archives, files
from templfit.cli import run


@pytest.fixture
def pack(tmp_path):
    def packed(packing, **members):
        (tmp_path / "record").mkdir()
        for name, text in members.items():
            (tmp_path / "record" / f"{name}.json").write_text(text)
        return shutil.make_archive(tmp_path / "record", packing, tmp_path / "record")

    return packed


@pytest.mark.parametrize("packing", ["gztar", "zip"])
def test_a_member_has_the_size_limit_of_a_file(pack, packing, monkeypatch):
    monkeypatch.setattr(files, "MAX_BYTES", 2**20)
    archive = pack(packing, large=" " * 2**21)
    for source in (archive, f"{archive}/large.json"):
        with pytest.raises(templfit.InputError, match=r"large\.json: larger than the limit of 1 MiB"):
            templfit.load(source)


def test_a_tar_archive_has_a_limit_as_a_whole(pack, monkeypatch):
    monkeypatch.setattr(archives, "MAX_TAR_BYTES", 2**20)
    with pytest.raises(templfit.InputError, match="unpacks to more than the limit"):
        templfit.load(pack("gztar", a_patch=" " * 2**21, bkg="{}"))


def test_of_several_workspaces_one_must_be_named(pack):
    with pytest.raises(templfit.InputError, match=r"name the member to read.*a\.json, b\.json"):
        templfit.load(pack("gztar", a="{}", b="{}"))


@pytest.mark.parametrize("name", ["a.zip", "a.tar.gz"])
def test_a_broken_archive_is_named(write, name):
    with pytest.raises(templfit.InputError, match=f"{name}: cannot be read as an archive"):
        templfit.load(write(name, "text"))


def test_an_archive_that_is_read_is_not_overwritten(pack, capsys, tmp_path):
    (tmp_path / "out.json").symlink_to(pack("zip", bkg=json.dumps(two_bins())))
    assert run(["sort", str(tmp_path / "record.zip"), "-o", str(tmp_path / "out.json")]) == 2
    assert "is an input" in capsys.readouterr().err
