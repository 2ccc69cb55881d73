"""Histograms in ROOT files: every class and layout, and damaged ones."""

import math
import struct
import subprocess
import sys

import hist
import numpy as np
import pytest
import uproot
from numpy.testing import assert_allclose, assert_array_equal
from uproot.writing.identify import to_TAxis, to_TH1x

from templfit import InputError
from templfit.formats import rootfile
from templfit.formats.rootbytes import UnknownLayoutError, decode_histogram
from templfit.formats.rootfile import RootFiles, RootHistogram, write_histograms

EDGES = [0.0, 0.5, 2.0, 3.0]
CELLS = [7, 1, -2, 3, 9]  # with under- and overflow
SQUARES = [0.1, 0.2, 0.3, 0.4, 0.5]


def th1(cells=CELLS, dtype="f8", squares=None, edges=None):
    axis = to_TAxis("xaxis", "mass", len(cells) - 2, 0.0, 3.0, fXbins=edges and np.array(edges))
    return to_TH1x(None, "", np.array(cells, dtype), 0, 0, 0, 0, 0, squares and np.array(squares), axis)


def saved(folder, histograms, compression=None):
    path = folder / "shapes.root"
    with uproot.recreate(path, compression=compression) as file:
        file.update(histograms)
    return path


def read(path, name="h"):
    with RootFiles() as files:
        return files.histogram(path, name)


def replace_in(path, old, new):
    content = path.read_bytes()
    assert content.count(old) == 1
    path.write_bytes(content.replace(old, new))


def streamed(version, *members):
    body = struct.pack(">H", version) + b"".join(members)
    return struct.pack(">I", 0x40000000 + len(body)) + body


def doubles(values):
    return struct.pack(f">i{len(values)}d", len(values), *values)


def text(string):
    encoded = string.encode()
    size = bytes([len(encoded)]) if len(encoded) < 255 else struct.pack(">Bi", 255, len(encoded))
    return size + encoded


def named(name, title, referenced=False):
    tobject = struct.pack(">HIIH", 1, 0, 16, 0) if referenced else struct.pack(">HII", 1, 0, 0)
    return streamed(1, tobject, text(name), text(title))


def th1d_bytes(versions=(3, 8, 10), title="", referenced=False, bins=3, edges=EDGES, squares=SQUARES, cell_count=5):
    """Member by member, as ROOT's descriptions of TH1D, TH1 and TAxis list them in these versions."""
    th1d_version, th1_version, axis_version = versions
    null_pointer = bytes(4)
    axis_tail = bytes(12) + null_pointer * (2 if axis_version >= 10 else 1)
    binning = struct.pack(">idd", bins, 0, 3) + doubles(edges)
    axis = streamed(axis_version, named("xaxis", title, referenced), streamed(4, bytes(34)), binning, axis_tail)
    base = streamed(
        th1_version,
        named("h", title, referenced),
        *(streamed(2, bytes(size)) for size in (6, 4, 8)),  # line, fill, marker
        struct.pack(">i", cell_count),
        axis * 3,
        bytes(68),  # bars and statistics
        doubles([1.0, 2.0]),  # contours
        doubles(squares),
        text("hist"),
        streamed(5, bytes(15)),  # functions
        bytes(5),  # the buffer
        bytes(4 * max(th1_version - 6, 0)),  # Versions 7 and 8 each added an option.
    )
    return streamed(th1d_version, base, doubles(CELLS))


@pytest.mark.parametrize("dtype", ["i1", "i2", "i4", "f4", "f8"])
@pytest.mark.parametrize("squares", [None, SQUARES])
@pytest.mark.parametrize("edges", [None, EDGES])
def test_every_type_of_th1(tmp_path, dtype, squares, edges):
    found = read(saved(tmp_path, {"h": th1(CELLS, dtype, squares, edges)}))
    assert_array_equal(found.values, np.array([1.0, -2, 3]), strict=True)
    assert_array_equal(found.variances, [0.2, 0.3, 0.4] if squares else [1, 2, 3])
    assert_array_equal(found.edges, [edges or [0, 1, 2, 3]])


@pytest.mark.parametrize("compression", [None, uproot.ZLIB(1), uproot.LZMA(1), uproot.LZ4(1), uproot.ZSTD(1)])
def test_every_compression_in_nested_folders(tmp_path, compression):
    cells = [0, *range(1, 200), 0]
    path = saved(tmp_path, {"a/b/h": th1(cells)}, compression)
    assert_array_equal(read(path, "/a/b/h").values, cells[1:-1])
    with RootFiles() as files:
        assert files.has(path, "a//b/h")
        assert not files.has(path, "a/c/h")
        assert not files.has(path, "a/b/h/h")


@pytest.mark.parametrize("shape", [(2,), (2, 3), (2, 3, 4)])
def test_axes_keep_their_order_and_flow(tmp_path, shape):
    axes = [hist.axis.Regular(bins, 0, bins, label=f"axis of {bins}") for bins in shape]
    made = hist.Hist(*axes, storage=hist.storage.Weight())
    with_flow = [bins + 2 for bins in shape]
    cells = np.arange(float(math.prod(with_flow))).reshape(with_flow)
    made[...] = np.stack([cells, 2 * cells], axis=-1)
    with RootFiles() as files:
        found = files.histogram_with_flow(saved(tmp_path, {"h": made}), "h")
    assert_array_equal(found.values, cells)
    assert_array_equal(found.variances, 2 * cells)
    assert found.labels == [axis.label for axis in axes]
    for edges, axis in zip(found.edges, axes, strict=True):
        assert_allclose(edges, axis.edges)


def test_named_bins_are_numbered(tmp_path):
    made = hist.Hist(hist.axis.StrCategory(["ee", "mm"])).fill(["ee", "mm", "mm"])
    found = read(saved(tmp_path, {"h": made}))
    assert_array_equal(found.values, [1, 2])
    assert_array_equal(found.edges, [[0, 1, 2]])


@pytest.mark.parametrize("versions", [(1, 6, 9), (1, 7, 9), (2, 7, 10), (3, 8, 10)])
@pytest.mark.parametrize(("title", "referenced"), [("", False), ("µ" * 200, True)])
def test_class_versions(versions, title, referenced):
    found = decode_histogram("TH1D", th1d_bytes(versions, title, referenced))
    assert_array_equal(found.values, CELLS)
    assert_array_equal(found.variances, SQUARES)
    assert_array_equal(found.edges, [EDGES])
    assert found.labels == [title]


@pytest.mark.parametrize(
    ("root_class", "data"),
    [
        ("TH1D", th1d_bytes((4, 8, 10))),
        ("TH1D", th1d_bytes((3, 9, 10))),
        ("TH1D", th1d_bytes((1, 5, 9))),
        ("TH1D", th1d_bytes((3, 8, 11))),
        ("TH1D", th1d_bytes()[4:]),
        ("TH1L", th1d_bytes()),
    ],
    ids=["new TH1D", "new TH1", "old TH1", "new TAxis", "no lengths", "another type"],
)
def test_other_layouts_are_not_guessed(root_class, data):
    with pytest.raises(UnknownLayoutError):
        decode_histogram(root_class, data)


def test_uproot_reads_other_layouts(tmp_path, monkeypatch):
    def unknown(root_class, data):
        raise UnknownLayoutError

    monkeypatch.setattr(rootfile, "decode_histogram", unknown)
    found = read(saved(tmp_path, {"h": th1(squares=SQUARES, edges=EDGES)}))
    assert_array_equal(found.values, CELLS[1:-1])
    assert_array_equal(found.variances, SQUARES[1:-1])
    assert_array_equal(found.edges, [EDGES])


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        ({"cell_count": 6}, "arrays differ"),
        ({"squares": SQUARES[1:]}, "arrays differ"),
        ({"edges": EDGES[1:]}, "axes do not match"),
        ({"bins": 2, "edges": []}, "axes do not match"),
        ({"bins": -1, "edges": []}, "axes do not match"),
        ({"bins": 2**31 - 1, "edges": []}, "axes do not match"),
    ],
)
def test_counts_must_agree(damage, cause):
    with pytest.raises(ValueError, match=cause):
        decode_histogram("TH1D", th1d_bytes(**damage))


def test_a_wrong_length_is_refused():
    data = th1d_bytes()
    for size in range(4, len(data)):
        with pytest.raises(ValueError, match="impossible length"):
            decode_histogram("TH1D", data[:size])
    with pytest.raises(ValueError, match="does not end"):
        decode_histogram("TH1D", data + bytes(1))
    with pytest.raises(ValueError, match="does not end"):
        decode_histogram("TH1F", data)


def test_a_changed_byte_does_not_shift_the_bins():
    data = th1d_bytes()
    for position in range(len(data) - 8 * len(CELLS)):
        for flipped in (0x01, 0x08, 0x80):
            changed = bytearray(data)
            changed[position] ^= flipped
            try:
                found = decode_histogram("TH1D", bytes(changed))
            except (ValueError, UnknownLayoutError):
                continue
            assert_array_equal(found.values, CELLS)


def test_a_damaged_histogram_is_named(tmp_path):
    path = saved(tmp_path, {"sr/h": th1()})
    replace_in(path, doubles(CELLS), struct.pack(">i", 500) + doubles(CELLS)[4:])
    with pytest.raises(InputError, match=r"^'sr/h' in '.*shapes.root' cannot be read: .*impossible length$"):
        read(path, "sr/h")


def test_damaged_compression_is_named(tmp_path):
    path = saved(tmp_path, {"h": th1()}, uproot.ZLIB(1))
    with uproot.open(path) as file:
        start = file.key("h").data_cursor.index
    packed = path.read_bytes()[start : start + 40]
    replace_in(path, packed, packed[:20] + bytes(20))
    with pytest.raises(InputError, match=r"^'h' in '.*shapes.root' cannot be read: "):
        read(path)


def test_a_damaged_folder_does_not_pass_for_an_empty_one(tmp_path):
    """Otherwise a "shape?" line would silently act as a lnN."""
    path = saved(tmp_path, {"sr/h": th1()})
    with uproot.open(path) as file:
        start = file["sr"].fSeekKeys
    content = bytearray(path.read_bytes())
    (header_bytes,) = struct.unpack_from(">h", content, start + 14)
    struct.pack_into(">i", content, start + header_bytes, 10**6)  # the number of entries
    path.write_bytes(content)
    with RootFiles() as files, pytest.raises(InputError, match=r"^'sr' in '.*shapes.root' cannot be read: "):
        files.has(path, "sr/h")


def test_written_histograms_are_uproots(tmp_path):
    names = ["top", *(f"channel{k}/{'long' * 80}{j}" for k in range(3) for j in range(4)), "a/b/deep"]
    made = {name: RootHistogram(np.arange(3.0) + k, np.full(3, k), [np.array(EDGES)]) for k, name in enumerate(names)}
    write_histograms(tmp_path / "out.root", made)
    with uproot.open(tmp_path / "out.root") as file:
        assert sorted(file.keys(cycle=False, filter_classname="TH1D")) == sorted(names)
        for name, histogram in made.items():
            assert_array_equal(file[name].values(), histogram.values)
            assert_array_equal(file[name].variances(), histogram.variances)
            assert_array_equal(file[name].axis().edges(), EDGES)


def test_a_file_that_is_cut_short_is_refused(tmp_path):
    path = saved(tmp_path, {"sr/h": th1()}, uproot.ZLIB(1))
    whole = path.read_bytes()
    with uproot.open(path) as file:
        key = file.key("sr/h")
    for size in (0, 3, *range(10, key.fSeekKey + key.fNbytes, 37)):
        path.write_bytes(whole[:size])
        with pytest.raises(InputError, match="cannot be read"):
            read(path, "sr/h")


def test_the_cycle_that_is_listed_first_is_read(tmp_path):
    path = saved(tmp_path, [("h", th1([0, 1, 0])), ("h", th1([0, 2, 0]))])
    with uproot.open(path) as file:
        assert_array_equal(read(path).values, file[file.keys()[0]].values())


def test_usual_histograms_are_read_without_importing_uproot(tmp_path):
    script = (
        "import pathlib, sys; from templfit.formats.rootfile import RootFiles; "
        "RootFiles().histogram(pathlib.Path(sys.argv[1]), 'h'); assert 'uproot' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script, saved(tmp_path, {"h": th1()}, uproot.ZLIB(1))], check=True)


@pytest.mark.parametrize("wide", [False, True])
def test_positions_of_32_and_64_bits(tmp_path, wide):
    """Files above 2 GB have the second form of each record."""
    position = "q" if wide else "i"
    more = 1000 if wide else 0
    data = th1d_bytes()

    def key(name, start):
        layout = f">ihiIhh2{position}"
        texts = text("TH1D") + text(name) + text("")
        size = struct.calcsize(layout) + len(texts)
        return struct.pack(layout, size + len(data), 4 + more, len(data), 0, size, 1, start, 100) + texts

    records = {
        0: struct.pack(f">4sii2{position}iii", b"root", 63800 + 1000 * more, 100, 0, 0, 0, 0, 50),
        150: struct.pack(f">hIIii3{position}", 5 + more, 0, 0, 0, 50, 100, 0, 200),
        200: key("list", 200) + struct.pack(">i", 1) + key("h", 400),
        400: key("h", 400) + data,
    }
    content = b""
    for start, record in records.items():
        content = content.ljust(start, b"\0") + record
    (tmp_path / "made.root").write_bytes(content)
    assert_array_equal(read(tmp_path / "made.root").values, CELLS[1:-1])
