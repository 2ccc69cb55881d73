"""Reading workspaces: what is accepted, and how faults are reported."""

import contextlib
import copy
import gzip
import json

import jsonschema_rs
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from models import MU, counting, model_of, two_bins

import templfit
from templfit.base import files
from templfit.base.schema import schema
from templfit.expression import parse
from validation.random_models import extended, histfactory, histosys, modifier, normsys, sample, workspace


def refusal(source, **options):
    with pytest.raises(templfit.InputError) as caught:
        templfit.load(source, **options).model()
    return str(caught.value)


def test_gzip_files_that_were_joined_are_read_whole(write):
    raw = json.dumps(two_bins()).encode()
    joined = write("joined.json.gz", gzip.compress(raw[:50]) + gzip.compress(raw[50:]))
    assert templfit.load(joined).digest() == templfit.load(two_bins()).digest()


def test_files_as_people_save_them(write):
    text, wanted = json.dumps(two_bins(), indent="\t"), templfit.load(two_bins()).digest()
    for content in (text.replace("\n", "\r\n"), "\ufeff" + text, f"\n\n{text}\n\n", gzip.compress(text.encode())):
        assert templfit.load(write("workspace", content)).digest() == wanted
    assert "save the file as UTF-8" in refusal(write("wide.json", text.encode("utf-16")))


def test_a_workspace_is_cut_off_from_its_source():
    document = two_bins()
    document["channels"][0]["samples"][0]["data"] = np.array([12.0, 11.0])
    loaded = templfit.load(document)
    document["observations"][0]["data"][0] = loaded.to_dict()["observations"][0]["data"][0] = 0
    assert loaded.to_dict() == two_bins()


def test_the_poi_may_arrive_with_a_patch():
    document = two_bins()
    signal = document["channels"][0]["samples"].pop(0)
    background = templfit.load(document)
    with pytest.raises(templfit.InputError, match="add the signal with a patch"):
        templfit.hypotest(background.model())
    patch = [
        {"op": "add", "path": "/channels/0/samples/0", "value": signal},
        {"op": "add", "path": "/parameters/-", "value": {"name": "mu", "inits": [2.0]}},
    ]
    patched = templfit.load(background, patches=[patch]).model()
    assert patched.twice_nll() == model_of(two_bins()).twice_nll({"mu": 2})
    assert background.to_dict() == document
    assert "operation 0 (remove '/channels/3')" in refusal(
        document, patches=[[{"op": "remove", "path": "/channels/3"}]]
    )


def test_a_measurement_is_chosen_by_name():
    document = two_bins()
    document["measurements"].append(
        {"name": "held", "config": {"poi": "mu", "parameters": [{"name": "stat", "fixed": True}]}}
    )
    assert templfit.fit(templfit.load(document, measurement="held").model()).fixed == ("stat[0]", "stat[1]")
    assert templfit.fit(templfit.load(document).model(measurement="main")).fixed == ()
    assert "did you mean 'held'" in refusal(document, measurement="hled")


@pytest.mark.parametrize(
    ("document", "words"),
    [
        (counting(1, 1, 1, modifier("a", "normsyst")), ["'background'", "did you mean 'normsys'"]),
        (counting(1, 1, 1, modifier("a", "normsys", {"hi": 1, "low": 1})), ["'a'", "did you mean 'lo'"]),
        (counting(1, 1, 1, normsys("a", 1.1, -0.1)), ["'sr'", "'background'", "'a'", "negative"]),
        (counting(1, 1, 1, normsys("a", 1.1, 0.9), normsys("a", 1.2, 0.8)), ["'a' is listed 2 times"]),
        (counting(1, 1, 1, histosys("a", [1, 2], [1])), ["hi_data has 2 bins"]),
        (counting(1, 1, 1, normsys("mu", 1.1, 0.9)), ["normfactor", "normsys"]),
        (counting(1, 1, 1, modifier("lumi", "lumi")), ["needs auxdata and sigmas"]),
        (counting(1, 1, float("nan")), ["'background'", "finite number"]),
        (counting(-1, 1, 1), ["'sr'", "negative"]),
        (counting(3, 0, 0), ["always predicts none", "bin 0"]),
        (counting(1, 1, 1, settings=[{"name": "mu", "inits": [7], "bounds": [[0, 5]]}]), ["'mu'", "outside"]),
        (counting(1, 1, 1, modifier("f", "formula", "2 * mv")), ["'f'", "'mv'", "not a parameter"]),
        (counting(1, 1, 1, modifier("f", "formula", "__import__('os')")), ["unknown function"]),
        (counting(1, 1, 1, modifier("f", "formula", "(" * 500 + "mu")), ["nested deeper"]),
        (counting(1, 1, 1) | {"formulas": [{"name": "a", "expression": "a + 1"}]}, ["depend on themselves"]),
        (workspace({"sr": ([1], sample("s", [1], modifier("mu_sig", "normfactor")))}, poi="mu_sgi"), ["'mu_sig'"]),
        (
            workspace(
                {
                    name: ([1] * n, sample("b", [1] * n, modifier("f", "shapefactor")))
                    for name, n in (("a", 1), ("b", 2))
                }
            ),
            ["'f'", "unequal bins"],
        ),
    ],
)
def test_a_fault_is_named(document, words):
    message = refusal(document)
    assert all(word in message for word in words), message


def test_faults_come_together_and_are_capped():
    assert "3 faults" in refusal(counting(-1, 1, 1, normsys("a", -1, 1), histosys("b", [1, 1], [1])))
    many = refusal(counting(1, 1, 1, *(normsys(f"a{k}", -1, 1) for k in range(500))))
    assert "more than 20 faults" in many
    assert len(many.splitlines()) == 21


def test_repeated_warnings_are_summarised():
    [message] = templfit.load(counting(1, 1, 1, *(normsys(f"a{k}", 2, 0) for k in range(500)))).warnings
    assert "497 more" in message


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ('{"name": "x", "data": [1], "data": [2]}', "'x' has the key 'data' more than once"),
        ('{"channels": [\n', "line 2"),
        ("", "empty"),
        ("[" * 100_000, "nested deeper"),
        ("[" * 400 + "]" * 400, "nested deeper"),
        (gzip.compress(b"{}" * 100)[:-12], "damaged"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_a_broken_file_is_named(write, content, words):
    message = refusal(write("broken.json", content))
    assert "broken.json" in message
    assert words in message


def test_size_limits(write, monkeypatch):
    monkeypatch.setattr(files, "MAX_BYTES", 2**20)
    assert "limit of 1 MiB" in refusal(write("bomb.json.gz", gzip.compress(b" " * 2**23)))
    doubling = [{"op": "copy", "from": "/channels", "path": "/channels/-"}] * 60
    assert "limit of 1 MiB" in refusal(two_bins(), patches=[doubling])


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (path := tmp_path / "out.json").write_text("old")
    with pytest.raises(KeyboardInterrupt), files.replacing(path) as draft:
        draft.write_text("half")
        raise KeyboardInterrupt
    assert [item.read_text() for item in tmp_path.iterdir()] == ["old"]


def test_the_version_says_whether_extensions_are_used():
    assert templfit.load(histfactory(0)).to_dict()["version"] == "1.0.0"
    assert templfit.load(extended(0)).to_dict()["version"] == "templfit-1"
    assert jsonschema_rs.meta.is_valid(schema("workspace"))


@pytest.mark.parametrize(
    ("text", "value"),
    [("-2^2", -4), ("2^-1", 0.5), ("2**3^2", 512), ("8/4/2 - 1 - 1", -1), ("TMath::Max(`a b`, 1e-1)", 3)],
)
def test_the_formula_grammar(text, value):
    assert parse(text).evaluate({"a b": 3}) == value


def test_the_lint_finds_each_kind():
    varied = (
        normsys("same", 1.2, 1.2),
        normsys("side", 1.2, 1.1),
        normsys("huge", 3, 0.9),
        histosys("under", [9, 0, 0, 2], [-1, 0, 0, 0]),
    )
    channel = (
        [5, 0, 1, 1],
        sample("s", [1, 0, 1, 1], MU),
        sample("b", [5, 0, 0, 1], *varied),
        sample("i", [-1, 0, 0, 0]),
    )
    findings = templfit.check(templfit.load(workspace({"sr": channel}, [{"name": "gone"}]))).findings
    for kind, place in {
        "identical variations": "'same'",
        "one-sided variation": "'side'",
        "huge variation": "'huge'",
        "negative variation": "'under'",
        "empty bin": "bin 1",
        "signal without background": "bin 2",
        "thin bin": "bin 3",
        "negative bin": "'i'",
        "unused setting": "'gone'",
    }.items():
        assert any(item.kind == kind and place in item.place for item in findings), kind
    assert not templfit.check(templfit.load(two_bins())).findings


def places(node):
    for key in range(len(node)) if isinstance(node, list) else list(node) if isinstance(node, dict) else ():
        yield node, key
        yield from places(node[key])


def mutate(document, rng):
    everywhere = list(places(document))
    (node, key), (other, other_key) = (everywhere[k] for k in rng.integers(len(everywhere), size=2))
    numbers = [0, -1, 1e-300, 1e300, 1e25, 1e-20, 0.5, 7]
    choice = rng.integers(6)
    if choice == 0:
        del node[key]
    elif choice == 1:
        node[key] = copy.deepcopy(other[other_key])
    elif choice == 2 and isinstance(node, list):
        node.append(copy.deepcopy(node[key]))
    elif isinstance(node[key], str):
        node[key] = str(
            rng.choice(["mu", "lumi", "jes", "a", "ratio", "shapesys", "normfactor", "none", "poisson", "", "1/a"])
        )
    elif isinstance(node[key], int | float):
        node[key] = numbers[rng.integers(len(numbers))]
    else:
        node[key] = [None, [], {}, True, "x"][rng.integers(5)]


@settings(max_examples=250)
@given(st.sampled_from([histfactory, extended]), st.integers(0, 10**6))
def test_a_mutated_workspace_gives_a_result_or_a_templfit_error(make, seed):
    document, rng = make(seed, channels=1), np.random.default_rng(seed)
    for _ in range(rng.integers(1, 3)):
        mutate(document, rng)
    with contextlib.suppress(templfit.TemplfitError):
        loaded = templfit.load(document)
        templfit.check(loaded)
        assert np.isfinite(templfit.fit(loaded.model()).twice_nll)
        assert 0 <= templfit.hypotest(loaded.model()).cls <= 1
