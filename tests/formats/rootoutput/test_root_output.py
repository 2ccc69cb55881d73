"""What is written is read by uproot, and compared with a file from ROOT 6.22."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import uproot
from numpy.testing import assert_allclose, assert_array_equal

from templfit.base.errors import InputError
from templfit.formats.rootobjects.file import StoredFile
from templfit.formats.rootobjects.record import RootObject
from templfit.formats.rootoutput import records
from templfit.formats.rootoutput.read import read_texts, read_tree
from templfit.formats.rootoutput.values import ArgSet, FitResult, Folder, Graph, Histogram, Text, Tree, Variable
from templfit.formats.rootoutput.write import write_root

FROM_ROOT = Path(__file__).parent / "data" / "every_class.root"


@pytest.fixture
def written(tmp_path):
    def write(contents):
        write_root(tmp_path / "out.root", contents)
        return tmp_path / "out.root"

    return write


def variable_of(stored):
    ends = (stored.number("_asymErrLo"), stored.number("_asymErrHi"))
    binning = stored.part("_binning")
    return Variable(
        stored.text("fName"),
        stored.number("_value"),
        stored.number("_error"),
        binning.number("_xlo"),
        binning.number("_xhi"),
        ends if ends[0] <= 0 else None,
        "Constant" in stored.texts("_boolAttrib"),
    )


def variables_of(collection):
    return [variable_of(item) for item in collection.parts("_list")]


@pytest.fixture(scope="module")
def both_files(tmp_path_factory):
    """Ours with the values of ROOT's, and ROOT's."""
    fit = StoredFile(FROM_ROOT.read_bytes()).object("fit")
    final, initial, constants = (variables_of(fit.part(name)) for name in ("_finalPars", "_initPars", "_constPars"))
    upper = np.zeros((3, 3))
    upper[np.triu_indices(3)] = fit.array("_VM")
    covariance = upper + np.triu(upper, 1).T
    contents = {
        "fit": FitResult(final, initial, constants, covariance, fit.number("_minNLL"), fit.number("_edm"), 3),
        "set": ArgSet(final),
        "text": Text("text"),
        "graph": Graph(*np.zeros((5, 1))),
        "tree": Tree({letter: np.arange(-1, 2, dtype=letter.lower()) for letter in "DFI"}),
    }
    for size in (1, 2, 3):
        for letter in "FD":
            edges = [np.arange(2.0)] * size
            contents[f"TH{size}{letter}"] = Histogram(np.zeros((1,) * size), edges, single_precision=letter == "F")
    path = tmp_path_factory.mktemp("output") / "ours.root"
    write_root(path, contents)
    return path, FROM_ROOT


def descriptions(path):
    facts = ("fName", "fType", "fTypeName", "fArrayLength", "fBaseVersion", "fSTLtype", "fCtype", "fCountName")
    with uproot.open(path) as file:
        infos = {(name, *version) for name, versions in file.file.streamers.items() for version in versions.items()}
    return {
        (name, version): [
            info.member("fCheckSum"),
            *((type(element), *(element.all_members.get(fact) for fact in facts)) for element in info.elements),
        ]
        for name, version, info in infos
    }


def test_the_descriptions_of_classes_are_roots(both_files):
    ours, roots = map(descriptions, both_files)
    # The checksums of these are part of those of the classes that derive from them.
    left_out_by_root = {key for key in ours.keys() - roots.keys() if key[0].startswith(("TArray", "RooAbsBinning"))}
    assert {"RooFitResult", "RooAbsArg", "TTree", "TH3F", "TGraph"} <= {name for name, _ in ours}
    for key in ours.keys() - left_out_by_root:
        assert ours[key] == roots[key]


def members(value, left_out):
    """All the way down, as a flat list."""
    if isinstance(value, RootObject):
        sections = value._opened()
        yield from ((section.root_class, section.version) for section in sections)
        for name in sorted({name for section in sections for name in section.names} - left_out):
            yield name
            yield from members(value.value(name), left_out)
    elif isinstance(value, list | np.ndarray):
        for item in value:
            yield from members(item, left_out)
    else:
        yield value


HISTORY_OF_VARIABLES = {"_proxyList", "_stringAttrib", "_boolAttrib", "_fast", "_uuid", "_valueDirty", "_shapeDirty"}
HISTORY_OF_VARIABLES |= {"_asymErrLo", "_asymErrHi"}  # ROOT has several ways to say that there are none.


@pytest.mark.parametrize(
    ("name", "left_out"),
    [
        ("fit", {*HISTORY_OF_VARIABLES, "_name", "_statusHistory", "_GC", "_CM"}),
        ("set", {*HISTORY_OF_VARIABLES, "_name"}),
        ("text", set()),
        ("tree", {"fBasketSeek", "fBasketBytes", "fTotBytes", "fZipBytes", "fCompress", "fBaskets"}),
        ("TH1F", {"fEntries", "fSumw2", "fTitleOffset"}),
        ("TH2D", {"fEntries", "fSumw2", "fTitleOffset"}),
        ("TH3D", {"fEntries", "fSumw2", "fTitleOffset"}),
    ],
)
def test_the_members_of_objects_are_roots(both_files, name, left_out):
    ours, roots = (list(members(StoredFile(path.read_bytes()).object(name), left_out)) for path in both_files)
    assert ours == roots


def test_a_fit_has_minuits_correlations_and_its_flags(both_files):
    ours, roots = (StoredFile(path.read_bytes()).object("fit") for path in both_files)
    for name in ("_CM", "_GC"):
        assert_allclose(ours.array(name), roots.array(name), rtol=1e-9)
    for name in ("_finalPars", "_initPars", "_constPars"):
        assert variables_of(ours.part(name)) == variables_of(roots.part(name))
    assert [pair.text("first") for pair in ours.parts("_statusHistory")] == ["MINIMIZE", "HESSE"]


@pytest.mark.parametrize("covariance", [np.zeros((0, 0)), np.diag([4.0, 0.0]), np.ones((2, 2))])
def test_a_fit_without_a_proper_covariance(written, covariance):
    variables = [Variable(f"x{k}", 0.0) for k in range(len(covariance))]
    path = written({"fit": FitResult(variables, variables, [], covariance, 0.0, 0.0, 1)})
    fit = StoredFile(path.read_bytes()).object("fit")
    assert np.isfinite(fit.array("_CM")).all()
    assert fit.array("_GC").tolist() == [0] * len(covariance)


@pytest.mark.parametrize("rows", [0, 1, 20_000])
def test_trees(written, rows):
    numbers = np.random.default_rng(rows).normal(size=rows) * 100
    branches = {"limit": numbers, "gamma[0]": numbers.astype("f4"), "iToy": numbers.astype("i4")}
    path = written({"limit": Tree(branches, "title")})
    with uproot.open(path) as file:
        assert (file["limit"].title, file["limit"].num_entries) == ("title", rows)
        by_uproot = {branch.name: branch.array(library="np") for branch in file["limit"].branches}
    for found in (by_uproot, read_tree(path, "limit")):
        assert list(found) == list(branches)
        for name, column in branches.items():
            assert_array_equal(found[name], column, strict=True)


@pytest.mark.parametrize("single_precision", [True, False])
@pytest.mark.parametrize("shape", [(1,), (300,), (2, 5), (4, 3, 2)])
def test_histograms(written, shape, single_precision):
    random = np.random.default_rng(shape)
    values, variances = random.random((2, *shape))
    edges = [np.sort(random.normal(size=length + 1)) for length in shape]
    with uproot.open(written({"a/b/h": Histogram(values, edges, variances, (), "T", single_precision)})) as file:
        found = file["a/b/h"]
    assert (found.name, found.title) == ("h", "T")
    assert_array_equal(found.values(), values.astype("f4" if single_precision else "f8"))
    assert_array_equal(found.variances(), variances)
    assert found.values(flow=True).sum() == pytest.approx(values.sum())
    for axis, right in zip(found.axes, edges, strict=True):
        assert_array_equal(axis.edges(), right)


def test_labels_graphs_and_folders(written):
    contents = {
        "matrix": Histogram(np.eye(2), [np.arange(3.0)] * 2, labels=["r", "jes"]),
        "/shapes//data": Graph(*np.arange(10.0).reshape(5, 2)),
        "toys": Folder(),
    }
    with uproot.open(written(contents)) as file:
        assert file.keys(cycle=False) == ["matrix", "shapes", "shapes/data", "toys"]
        assert [axis.labels() for axis in file["matrix"].axes] == [["r", "jes"]] * 2
        graph = file["shapes/data"]
    assert_array_equal(graph.values(), [[0, 1], [2, 3]])
    assert_array_equal([graph.errors("low"), graph.errors("high")], [[[4, 5], [6, 7]], [[4, 5], [8, 9]]])


@pytest.mark.parametrize("length", [0, 254, 255, 5000])
def test_texts_in_several_compressed_blocks(written, monkeypatch, length):
    monkeypatch.setattr(records, "_BLOCK_BYTES", 1000)
    text = ("µ±" * length)[: length // 2] + "x" * (length % 2)
    path = written({"toys/text": Text(text)})
    with uproot.open(path) as file:
        assert file["toys/text"] == text
    assert read_texts(path.read_bytes(), "", "toys") == {"text": text}


@pytest.mark.parametrize(
    ("names", "message"),
    [(["a", "a/b"], "two entries would have the name 'a'"), (["a/b", "a"], "two entries"), (["x" * 2**15], "too long")],
)
def test_what_root_cannot_hold_is_refused(written, tmp_path, names, message):
    with pytest.raises(InputError, match=message):
        written(dict.fromkeys(names, Text("")))
    assert not list(tmp_path.iterdir())


def test_a_file_beyond_the_limit_is_refused(written, monkeypatch):
    monkeypatch.setattr(records, "_MOST_BYTES", 1000)
    with pytest.raises(InputError, match="'text': the ROOT file would be larger than the limit"):
        written({"text": Text("x" * 1000)})


def test_reading_roots_tree():
    assert {name: column.tolist() for name, column in read_tree(FROM_ROOT, "tree").items()} == {
        letter: [-1, 0, 1] for letter in "DFI"
    }
    with pytest.raises(InputError, match=r"every_class\.root: there is no tree 'fit'"):
        read_tree(FROM_ROOT, "fit")
    with pytest.raises(InputError, match=r"make\.py: cannot be read as a ROOT file"):
        read_tree(FROM_ROOT.with_name("make.py"), "limit")


def test_uproot_is_not_imported(tmp_path):
    script = (
        "import pathlib, sys, numpy; from templfit.formats.rootoutput import read, values, write; "
        "path = pathlib.Path('out.root'); write.write_root(path, {'t': values.Tree({'x': numpy.ones(2)})}); "
        "read.read_tree(path, 't'); sys.exit('uproot' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
