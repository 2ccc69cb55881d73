"""Simplified likelihoods from HEPData's tables equal those from arrays."""

import tarfile
from pathlib import Path

import numpy as np
import pytest
import yaml

import templfit
from templfit import InputError, InputWarning, simplified_likelihood
from templfit.cli import run

OBSERVED = [52, 18, 3]
MEAN = [50, 20, 4]
SIGNAL = [1, 2, 3]
ERRORS = [5, 2, 1.5]
STATED_ERRORS = [
    [{"symerror": 3, "label": "stat"}, {"symerror": "8%", "label": "sys"}],
    [{"asymerror": {"plus": "15%", "minus": -1}}],
    [{"asymerror": {"plus": 3, "minus": ""}}],
]
CORRELATION = np.array([[1, 0.5, -0.25], [0.5, 1, 0], [-0.25, 0, 1]])
COVARIANCE = CORRELATION * np.outer(ERRORS, ERRORS)
NAMES = [{"value": name} for name in ("SR b", "NO", "SR a")]
EDGES = [{"low": 0, "high": 100}, {"low": 100, "high": 250}, {"low": 250, "high": 1000}]
ALL_PAIRS = [(2, 2), (0, 1), (1, 1), (2, 0), (1, 2), (0, 0), (1, 0), (0, 2), (2, 1)]
TRIANGLE = [(i, j) for i, j in ALL_PAIRS if i <= j]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def numbered(*numbers):
    return [{"value": number} for number in numbers]


def write(name, variables, columns):
    variables = [{"header": {"name": "MET", "units": "GeV"}, "values": values} for values in variables]
    Path(name).write_text(yaml.safe_dump({"independent_variables": variables, "dependent_variables": columns}))


def write_yields(*variables):
    cells = [{"value": value, "errors": errors} for value, errors in zip(MEAN, STATED_ERRORS, strict=True)]
    columns = [
        {"header": {"name": "Events"}, "qualifiers": [{"name": "Process", "value": name}], "values": values}
        for name, values in (("Data", numbered(*OBSERVED)), ("SM", cells))
    ]
    write("yields.yaml", variables, [*columns, {"header": {"name": "Signal"}, "values": numbered(*SIGNAL)}])


def write_matrix(bins, matrix=COVARIANCE, pairs=ALL_PAIRS):
    variables = [[bins[pair[side]] for pair in pairs] for side in (0, 1)]
    column = {"header": {"name": "Matrix"}, "values": numbered(*(float(matrix[pair]) for pair in pairs))}
    write("matrix.yaml", variables, [column])


def read(**options):
    options = {"covariance": "matrix.yaml", "table": "yields.yaml", "signal": "Signal", **options}
    return simplified_likelihood("Data", "SM", **options)


def assert_is_the_same(workspace):
    wanted = simplified_likelihood(OBSERVED, MEAN, covariance=COVARIANCE, signal=SIGNAL).to_dict()
    found = workspace.to_dict()
    found["channels"][0].pop("axes", None)
    assert found == wanted


@pytest.mark.parametrize("pairs", [ALL_PAIRS, TRIANGLE, 2 * ALL_PAIRS], ids=["full", "triangle", "repeated"])
@pytest.mark.parametrize(
    ("of_yields", "of_matrix"),
    [
        ([NAMES], NAMES),
        ([EDGES], EDGES),
        ([EDGES], numbered(50, 175, 625)),
        ([numbered(7, 3, 5)], numbered(7.0, "3", "5e0")),
        ([numbered("1 jet", "1 jet", "2 jets"), NAMES], NAMES),
    ],
)
def test_bins_are_matched_by_name(of_yields, of_matrix, pairs):
    write_yields(*of_yields)
    write_matrix(of_matrix, pairs=pairs)
    workspace = read()
    assert_is_the_same(workspace)
    assert not workspace.warnings


@pytest.mark.parametrize("first", [0, 1])
def test_a_numbered_matrix_follows_the_rows(first):
    write_yields(EDGES)
    write_matrix(numbered(first, first + 1, first + 2))
    with pytest.warns(InputWarning, match="taken for the rows of yields.yaml"):
        workspace = read()
    assert_is_the_same(workspace)
    assert workspace.to_dict()["channels"][0]["axes"] == [{"edges": [0, 100, 250, 1000], "label": "MET", "unit": "GeV"}]
    assert_is_the_same(simplified_likelihood(OBSERVED, MEAN, covariance=Path("matrix.yaml"), signal=SIGNAL))


def test_the_matrix_may_have_further_bins():
    write_yields(NAMES)
    write_matrix([*NAMES, {"value": "CR"}], np.pad(COVARIANCE, (0, 1), constant_values=2), list(np.ndindex(4, 4)))
    with pytest.warns(InputWarning, match="left out: 'CR'"):
        assert_is_the_same(read())


@pytest.mark.parametrize(
    ("matrix", "pairs"), [(CORRELATION, [(0, 1), (0, 2), (1, 2)]), (100 * CORRELATION, TRIANGLE)], ids=["1", "100"]
)
def test_a_correlation_takes_the_errors_of_the_background(matrix, pairs):
    write_yields(NAMES)
    write_matrix(NAMES, matrix, pairs)
    assert_is_the_same(read(covariance=None, correlation="matrix.yaml"))


def test_the_command_reads_an_archive():
    write_yields(NAMES)
    write_matrix(NAMES)
    with tarfile.open("record.tar.gz", "w:gz") as archive:
        archive.add("yields.yaml")
        archive.add("matrix.yaml")
    tables = "record.tar.gz/yields.yaml --covariance record.tar.gz/matrix.yaml"
    words = f"simplified-likelihood {tables} --observed Data --background SM --signal-yields 1,2,3 -o out.json"
    assert run(words.split()) == 0
    assert_is_the_same(templfit.load("out.json"))


@pytest.mark.parametrize(
    ("matrix", "words"),
    [
        ((NAMES, COVARIANCE, TRIANGLE[:-1]), "there is no value for bins 'SR b' and 'SR a'"),
        ((numbered("SR b", "NO", "other"),), "the matrix lacks the bins 'SR a' of yields.yaml"),
        ((numbered("SR b", "NO", "NO"),), "the matrix lacks the bins 'SR a'"),
        ((NAMES, CORRELATION), "give this table as the correlation"),
        ((NAMES, COVARIANCE + np.diag([0, np.nan, 0])), "row 3: '.nan' is not a finite number"),
        (
            ([*NAMES, NAMES[0]], np.pad(COVARIANCE, (0, 1)), [*ALL_PAIRS, (3, 3)]),
            "row 10: .* already have the value 25",
        ),
    ],
)
def test_a_bad_matrix_is_refused(matrix, words):
    write_yields(NAMES)
    write_matrix(*matrix)
    with pytest.raises(InputError, match=f"^matrix.yaml: .*{words}"):
        read()


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("name: Signal", "name: Signals", "no column 'Signal', only 'Data', 'SM', 'Signals'; did you mean"),
        ("name: Events", "name: Signal", "'Signal' fits 3 columns"),
        ("value: 18", "value: '-'", "column 'Data', row 2: '-' is not a finite number"),
        ("value: 18", "value: -18", "column 'Data': bin 'NO' has the negative value"),
        ("  - value: 18\n", "", "'MET' has 3 rows, but 'Events' 2"),
        ("symerror: 3", "symerr: 3", "unknown field `symerr`"),
        ("value: 18", "value: [18", "not one valid YAML table"),
        ("dependent_variables", "#: table_doi: 1\nvariables", "this is HEPData's CSV"),
    ],
)
def test_a_bad_table_is_refused(old, new, words):
    write_yields(NAMES)
    write_matrix(NAMES)
    Path("yields.yaml").write_text(Path("yields.yaml").read_text().replace(old, new))
    with pytest.raises(InputError, match=f"^yields.yaml: .*{words}"):
        read()


def test_a_total_error_is_not_added_to_its_parts():
    parts = [
        [*stated, {"symerror": total, "label": "Total"}] for stated, total in zip(STATED_ERRORS, ERRORS, strict=True)
    ]
    cells = [{"value": value, "errors": errors} for value, errors in zip(MEAN, parts, strict=True)]
    write("yields.yaml", [EDGES], [{"header": {"name": "SM"}, "values": cells}])
    assert_is_the_same(
        simplified_likelihood(OBSERVED, "SM", correlation=CORRELATION, signal=SIGNAL, table="yields.yaml")
    )


@pytest.mark.parametrize("unit", [1, 100])
def test_a_correlation_is_not_taken_for_a_covariance(unit):
    write_yields(EDGES)
    write_matrix(EDGES, unit * CORRELATION)
    with pytest.raises(InputError, match=f"the diagonal has only {unit}, so give this table as the correlation"):
        read()
