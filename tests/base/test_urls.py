"""Inputs by URL, from a server of the test's own on the loopback interface."""

import gzip
import json
import shutil
import socket
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import uproot
from models import two_bins

import templfit
from templfit.base import downloads, files

DIGEST = templfit.load(two_bins()).digest()


class Handler(SimpleHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        if self.path.startswith("/forbidden"):
            self.send_error(403)
        elif self.path.startswith("/cut"):
            self.send_response(200)
            self.send_header("Content-Length", "1000")
            self.end_headers()
            self.wfile.write(b"{}")
        elif self.path.startswith("/ranged") and "Range" in self.headers:
            first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
            part = Path(self.translate_path(self.path)).read_bytes()[first : last + 1]
            self.send_response(206)
            self.send_header("Content-Length", str(len(part)))
            self.end_headers()
            self.wfile.write(part)
        else:
            super().do_GET()

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")


@pytest.fixture
def site(tmp_path):
    (tmp_path / "record").mkdir()
    (tmp_path / "record/BkgOnly.json").write_text(json.dumps(two_bins()))
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)) as server:
        server.requests = []
        thread = threading.Thread(target=server.serve_forever, args=[0.01])
        thread.start()
        yield SimpleNamespace(url=f"http://127.0.0.1:{server.server_port}", requests=server.requests)
        server.shutdown()
        thread.join()


def test_a_file_is_fetched_once(site, tmp_path):
    (tmp_path / "zipped.json.gz").write_bytes(gzip.compress(json.dumps(two_bins()).encode()))
    assert templfit.load(f"{site.url}/record/BkgOnly.json").digest() == DIGEST
    assert templfit.load(f"{site.url}/zipped.json.gz?view=true").digest() == DIGEST
    assert site.requests == ["/record/BkgOnly.json", "/zipped.json.gz?view=true"]


@pytest.mark.parametrize(("packing", "name"), [("gztar", "record.tar.gz"), ("zip", "record.zip")])
def test_an_archive_or_its_member_is_fetched(site, tmp_path, packing, name):
    shutil.make_archive(tmp_path / "record", packing, tmp_path / "record")
    assert templfit.load(f"{site.url}/{name}").digest() == DIGEST
    assert templfit.load(f"{site.url}/{name}/BkgOnly.json?v=1").digest() == DIGEST
    assert site.requests == [f"/{name}", f"/{name}?v=1"]


@pytest.mark.parametrize(
    ("name", "words"), [("absent", "no such file"), ("forbidden", "status 403"), ("cut", "the connection broke")]
)
def test_a_failure_names_the_url_without_its_secrets(site, name, words):
    with pytest.raises(templfit.InputError, match=words) as caught:
        templfit.load(f"{site.url.replace('//', '//me:secret@')}/{name}.json?token=secret")
    assert str(caught.value).startswith(f"{site.url}/{name}.json: cannot be read")
    assert "secret" not in str(caught.value)


def test_a_server_that_is_down_or_silent(monkeypatch):
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{port.getsockname()[1]}/a.json"
        with pytest.raises(templfit.InputError, match="cannot be reached"):
            templfit.load(url)
        port.listen()
        monkeypatch.setattr(downloads, "SILENCE", 0.05)
        with pytest.raises(templfit.InputError, match="sent nothing"):
            templfit.load(url)


def test_a_download_has_the_size_limit_of_a_file(site, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "MAX_BYTES", 2**20)
    (tmp_path / "large.json").write_bytes(b" " * (2**20 + 1))
    with pytest.raises(templfit.InputError, match="limit of 1 MiB"):
        templfit.load(f"{site.url}/large.json")


def test_a_url_within_a_document_is_not_fetched(site):
    with pytest.raises(templfit.InputError, match="cannot be read"):
        templfit.load({"inputs": [{"file": f"{site.url}/record/BkgOnly.json"}]})
    assert site.requests == []


def test_the_missing_extra_is_named(site, monkeypatch):
    monkeypatch.setitem(sys.modules, "aiohttp", None)
    with pytest.raises(templfit.InputError, match=r"templfit\[http\]"):
        templfit.load(f"{site.url}/record/BkgOnly.json")


@pytest.mark.parametrize("source", [{"tree": "events"}, {"histogram": "counts"}])
def test_building_needs_a_server_that_sends_parts_of_files(site, tmp_path, source):
    values = np.array([0.5, 1.5, 1.5])
    with uproot.recreate(tmp_path / "whole.root") as file:
        file.mktree("events", {"x": values})
        file["counts"] = np.histogram(values, [0, 1, 2])
    shutil.copy(tmp_path / "whole.root", tmp_path / "ranged.root")
    binning = {"variable": "x", "edges": [0, 1, 2]} if "tree" in source else {}

    def build(name):
        samples = [{"name": "s", "normfactors": ["mu"]}]
        channels = [{"name": "sr", **binning}]
        return templfit.build(
            {"file": f"{site.url}/{name}", **source, "data": {}, "channels": channels, "samples": samples}
        )

    assert build("ranged.root").channels[0].samples[0].data == (1, 2)
    with pytest.raises(
        templfit.InputError, match=r"whole\.root' cannot be read: its server sends only whole"
    ) as caught:
        build("whole.root?token=secret")
    assert "secret" not in str(caught.value)
