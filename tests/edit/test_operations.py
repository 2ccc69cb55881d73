"""Pruning, renaming, combining, patchsets and conversions."""

import io
import json
import tarfile
import zipfile

import numpy as np
import pyhf
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from models import MU, counting, model_of, random_points, two_bins
from scipy import stats

import templfit
from templfit.edit.split import split_parameter
from templfit.infer.named import NamedValues
from validation.random_models import extended, histfactory, histosys, modifier, normsys, sample, workspace

seeds = st.integers(0, 10**6)


def values_at_random(model, seed):
    return dict(NamedValues(model.parameters, random_points(model, seed)[0]))


def rise(model, values):
    return (
        model.twice_nll({name: value for name, value in values.items() if name in model.parameters.sizes})
        - model.twice_nll()
    )


def test_prune_rename_sort_and_digest_equal_pyhf():
    document = histfactory(3, channels=3)
    ours, theirs = templfit.load(document), pyhf.Workspace(document)
    choices = {"channels": ["channel_1"], "modifiers": ["jes"], "modifier_types": ["staterror"]}
    assert templfit.prune(ours, **choices).to_dict()["channels"] == theirs.prune(**choices)["channels"]
    names = {
        "channels": {"channel_0": "z"},
        "samples": {"signal": "s"},
        "modifiers": {"mu": "poi"},
        "measurements": {"main": "m"},
    }
    assert templfit.rename(ours, **names).to_dict() == dict(theirs.rename(**names))
    assert templfit.sort(ours).digest("md5") == pyhf.utils.digest(pyhf.Workspace.sorted(theirs), "md5")
    assert not templfit.diff(ours, templfit.sort(ours)).changes


def test_pruning_by_size_place_and_bin():
    varied = (
        normsys("small", 1.001, 0.999),
        normsys("large", 1.1, 0.9),
        histosys("small", [10, 20.01, 30], [10, 20, 30]),
    )
    background = sample("b", [10, 20, 30], *varied, modifier("stat", "staterror", [1, 2, 3]))
    channels = {name: ([9, 22, 31], sample("s", [1, 2, 3], MU), background) for name in "ab"}
    whole = templfit.load(workspace(channels, [{"name": "stat", "inits": [1.1, 1.2, 1.3, 1.4, 1.5, 1.6]}]))
    changes = templfit.diff(whole, templfit.prune(whole, below=0.01, in_channels="a")).changes
    assert [change[:2] for change in changes] == [
        ("removed", f"channel 'a', sample 'b', {kind} 'small'") for kind in ("normsys", "histosys")
    ]
    assert templfit.prune(whole, bins={"b": [1]}, channels="a").model().yields()["b"] == pytest.approx([15, 51])
    assert templfit.rename(whole, channels={"a": "z"}).model().yields()["z"] == pytest.approx([12, 26, 42])
    with pytest.raises(templfit.InputError, match="did you mean 'large'"):
        templfit.prune(whole, modifiers="lagre")


@given(seeds)
def test_renaming_everything_keeps_the_likelihood(seed):
    old = templfit.load(extended(seed))
    new = templfit.rename(old, modifiers={"*": "x *"}, samples={"*": "*2"}, channels={"*": "c*"}).model()
    values = values_at_random(old.model(), seed)
    renamed = {
        name.replace("prop_bin", "prop_binc") + "2" * name.endswith(("signal", "d_0", "d_1", "d_2"))
        if name.startswith("prop")
        else f"x {name}": value
        for name, value in values.items()
    }
    assert new.twice_nll(renamed) == pytest.approx(old.model().twice_nll(values))


@given(seeds, seeds, st.booleans())
def test_a_combination_is_the_sum_of_its_parts(first, second, swapped):
    parts = [
        templfit.load(histfactory(first)),
        templfit.rename(
            templfit.load(histfactory(second)),
            channels={"*": "other_*"},
            modifiers={"*a*": "*A*"} if second % 2 and "stat" in str(histfactory(second)) else {},
        ),
    ]
    combined = templfit.combine(parts[::-1] if swapped else parts)
    model, shared = combined.model(), set(parts[0].declared.sets) & set(parts[1].declared.sets)
    values = {
        name: value
        for name, value in values_at_random(model, first).items()
        if not name.lower().startswith(("stat", "shape"))
    }
    once = sum(
        ((values[name] - 1) / 0.03 if name == "lumi" else values[name]) ** 2
        for name in combined.correlated
        if combined.declared.sets[name].constraint == "gaussian"
    )
    assert set(combined.correlated) == {name for name in shared if not name.startswith(("stat", "shape"))}
    assert model.parameters.size == sum(part.model().parameters.size for part in parts) - sum(
        combined.declared.sets[name].size for name in combined.correlated
    )
    assert rise(model, values) == pytest.approx(sum(rise(part.model(), values) for part in parts) - once, abs=1e-7)


def two_parts(first=(), second=()):
    k = modifier("k", "normfactor")
    return [
        counting(30, 5, 20, k, normsys("JES_1", 1.1, 0.9), settings=first),
        {"file": counting(40, 5, 20, k, normsys("jes1", 1.1, 0.9), settings=second), "channel_prefix": "b_"},
    ]


def test_settings_survive_in_either_order_and_conflicts_are_refused():
    parts = two_parts(second=[{"name": "k", "inits": [1.5], "fixed": True}])
    assert [templfit.fit(templfit.combine(order).model()).values["k"] for order in (parts, parts[::-1])] == [1.5, 1.5]
    assert "'JES_1' and 'jes1'" in templfit.combine(parts).warnings[-1]
    clashing = two_parts([{"name": "k", "inits": [2]}], [{"name": "k", "inits": [3]}])
    with pytest.raises(templfit.InputError, match=r"'k'.*'inits'"):
        templfit.combine(clashing)
    for options, wanted in (
        ({"join": "left outer"}, 2),
        ({"join": "right outer"}, 3),
        ({"parameters": [{"name": "k", "inits": [4]}]}, 4),
    ):
        assert templfit.combine(clashing, **options).declared.sets["k"].inits == (wanted,)


def test_join_modes():
    first, second = two_bins(), two_bins()
    with pytest.raises(templfit.InputError, match="channel 'sr'"):
        templfit.combine([first, second])
    assert templfit.combine([first, second], join="outer").model().twice_nll() == model_of(first).twice_nll()
    second["channels"][0]["samples"] = [sample("extra", [1, 2], MU)]
    assert templfit.combine([first, second], join="outer", merge_channels=True).model().yields()["sr"] == pytest.approx(
        [63, 65]
    )


def test_partial_correlation_and_new_pois():
    parts = two_parts()
    parts[1].update(suffix="_b", suffix_except=["k"], rename={"jes*": "JES_*_b"})
    block = {"parameters": ["JES_1", "JES_1_b"], "correlation": 0.6}
    model = templfit.combine(parts, correlations=[block], formulas={"mu": "g^2", "mu_b": "g"}, poi="g").model()
    yields = [20 * 1.1 + 5 * 4, 20 * 0.9 + 5 * 2]
    wanted = stats.poisson.logpmf([30, 40], yields).sum() + stats.multivariate_normal.logpdf(
        [1, -1], cov=[[1, 0.6], [0.6, 1]]
    )
    assert model.twice_nll({"g": 2, "JES_1": 1, "JES_1_b": -1}) == pytest.approx(-2 * wanted)


def test_a_fit_result_as_a_constraint(write, tmp_path):
    varied = modifier("k", "normfactor"), normsys("a", 1.1, 0.9)
    side = templfit.fit(model_of(workspace({"cr": ([240], sample("b", [200], *varied))}, poi="")))
    side.save(tmp_path / "side.json")
    write("search.json", counting(30, 5, 20, *varied))
    path = write("both.json", {"inputs": [{"file": "search.json"}], "constraints": [{"fit": "side.json"}]})
    for combined in (templfit.load(path), templfit.combine([tmp_path / "search.json"], constraints=[{"fit": side}])):
        fit = templfit.fit(combined.model())
        np.testing.assert_allclose(fit.covariance.of(["k", "a"]), side.covariance.of(["k", "a"]), rtol=1e-5)
        assert fit.values["mu"] == pytest.approx(1.2, rel=1e-5)


@pytest.fixture
def published():
    signals = {f"m{mass}": ([mass], templfit.load(counting(25, mass, 20))) for mass in (5, 0, 9)}
    background = templfit.prune(signals["m5"][1], samples="signal")
    return background, templfit.PatchSet.create(background, signals, labels=["mass"], hepdata="ins1234567")


def test_pyhf_reads_our_patchset(published):
    background, patchset = published
    applied = pyhf.PatchSet(patchset.to_dict()).apply(pyhf.Workspace(background.to_dict()), "m9")
    assert dict(applied) == patchset.apply(background, [9]).to_dict() == counting(25, 9, 20)
    with pytest.raises(templfit.InputError, match="not made for"):
        patchset.verify(templfit.load(two_bins()))


def test_a_failed_point_loses_nothing_else(published):
    result = templfit.scan_patchset(*published, "limit", workers=2)
    assert ["error" in point for point in result.points] == [False, True, False]
    assert result.points[2]["observed"] == templfit.upper_limit(model_of(counting(25, 9, 20))).observed
    assert templfit.merge([templfit.scan_patchset(*published, "limit", shard=(k, 2)) for k in (2, 1)]) == result


@pytest.mark.parametrize("name", ["record.tar.gz", "record.zip"])
def test_archives_are_read_in_place(published, tmp_path, name):
    members = {
        f"a/{key}.json": json.dumps(item.to_dict()).encode()
        for key, item in zip(("BkgOnly", "patchset"), published, strict=True)
    }
    with (
        zipfile.ZipFile(tmp_path / name, "w")
        if name.endswith("zip")
        else tarfile.open(tmp_path / name, "w:gz") as archive
    ):
        for key, raw in members.items():
            (info := tarfile.TarInfo(key)).size = len(raw)
            archive.writestr(key, raw) if name.endswith("zip") else archive.addfile(info, io.BytesIO(raw))
    assert (
        templfit.load(tmp_path / name).digest()
        == templfit.load(tmp_path / name / "a/BkgOnly.json").digest()
        == published[0].digest()
    )
    assert len(templfit.load_patchset(tmp_path / name)) == 3
    with pytest.raises(templfit.InputError, match="did you mean 'a/BkgOnly"):
        templfit.load(tmp_path / name / "BkgOnly.json")
    assert [path.name for path in tmp_path.iterdir()] == [name]


@settings(max_examples=12)
@given(seeds, st.sampled_from([("xml", "top.xml"), ("hs3", "model.json")]))
def test_xml_and_hs3_keep_the_fit(tmp_path_factory, seed, target):
    path, original = tmp_path_factory.mktemp("formats") / target[1], templfit.load(histfactory(seed))
    templfit.convert(original, path, to=target[0])
    wanted, found = (templfit.hypotest(item.model(), 2.0) for item in (original, templfit.load(path)))
    assert [found.q, found.q_asimov] == pytest.approx([wanted.q, wanted.q_asimov], abs=1e-4)


def test_pyhf_reads_what_came_through_xml(tmp_path):
    templfit.convert(templfit.load(two_bins()), tmp_path / "top.xml", to="xml")
    theirs = pyhf.Workspace(templfit.convert(templfit.load(tmp_path / "top.xml"), to="pyhf"))
    assert pyhf.infer.hypotest(1.0, theirs.data(theirs.model()), theirs.model()) == pytest.approx(0.052515, rel=1e-3)


@pytest.mark.parametrize("to", ["pyhf", "hs3", "xml"])
def test_a_conversion_says_what_it_would_lose(tmp_path, to):
    varied = templfit.load(counting(30, 5, 20, normsys("a", 1.1, 0.9, interpolation="linear")))
    with pytest.raises(templfit.InputError, match=r"would change the results(.|\n)*modifier 'a'"):
        templfit.convert(varied, tmp_path / "out", to=to)
    with pytest.raises(templfit.InputError, match="cannot express a formula modifier"):
        templfit.convert(templfit.load(extended(0)), tmp_path / "out", to=to, lossy=True)
    assert not list(tmp_path.iterdir())


def test_xml_entities_are_never_resolved(write):
    secret = write("secret.txt", "private words")
    path = write(
        "top.xml",
        f'<!DOCTYPE Combination [<!ENTITY e SYSTEM "file://{secret}">]><Combination><Input>&e;</Input></Combination>',
    )
    with pytest.raises(templfit.InputError, match="entities are not allowed"):
        templfit.load(path)
    with pytest.raises(templfit.InputError, match=r"Measurement 'm'.*did you mean 'Lumi'"):
        templfit.load(
            write(
                "top.xml",
                '<!DOCTYPE Combination SYSTEM "absent.dtd"><Combination><Measurement Name="m" Lumy="1"/></Combination>',
            )
        )


@pytest.mark.parametrize("to", ["xml", "datacard"])
def test_a_range_that_could_stop_a_fit_is_not_dropped(tmp_path, to):
    narrow = [{"name": "a", "bounds": [[1, 2]], "inits": [1.5]}]
    with pytest.raises(templfit.InputError, match=r"range.*parameter 'a'"):
        templfit.convert(
            templfit.load(counting(30, 5, 20, histosys("a", [22], [18]), settings=narrow)), tmp_path / "out", to=to
        )


def test_what_would_silently_change_a_model_is_refused():
    clash = templfit.load(counting(30, 5, 20, normsys("x", 1.1, 0.9), modifier("alpha_x", "normfactor")))
    with pytest.raises(templfit.InputError, match="'alpha_x'"):
        templfit.convert(clash, to="hs3")
    document = two_bins()
    document["channels"][0]["samples"][0]["modifiers"].append(modifier("f", "formula", "stat[1]"))
    with pytest.raises(templfit.InputError, match="used by its number"):
        templfit.prune(templfit.load(document), bins={"sr": [0]})
    with pytest.raises(templfit.InputError, match="did you mean 'mu'"):
        templfit.combine(two_parts(), formulas={"muu": "g^2"}, poi="g")


def test_a_patchset_changes_the_chosen_measurement():
    document = counting(30, 5, 20)
    document["measurements"].append({"name": "second", "config": {"poi": "mu", "parameters": []}})
    background, setting = templfit.load(document, measurement="second"), {"name": "mu", "inits": [2.0]}
    points = {"a": ([1], [{"op": "add", "path": "/parameters/-", "value": setting}])}
    first, second = (
        templfit.PatchSet.create(background, points, labels=["m"]).apply(background, "a").to_dict()["measurements"]
    )
    assert (setting in first["config"]["parameters"], second["config"]["parameters"]) == (False, [setting])


def test_a_lossy_staterror_can_be_read_back_from_xml(tmp_path):
    document = counting(
        30, 5, 20, modifier("stat", "staterror", [2.0]), settings=[{"name": "stat", "constraint": "lognormal"}]
    )
    templfit.convert(templfit.load(document), tmp_path / "top.xml", to="xml", lossy=True)
    assert templfit.fit(model_of(tmp_path / "top.xml")).values["mu"] == pytest.approx(2, abs=1e-4)


@pytest.mark.parametrize(
    ("options", "words"), [({"losy": True}, "did you mean 'lossy'"), ({"root_file": "a"}, "only to XML")]
)
def test_a_conversion_refuses_options_that_it_would_ignore(options, words):
    with pytest.raises(templfit.InputError, match=words):
        templfit.convert(templfit.load(two_bins()), to="pyhf", **options)


def test_a_renamed_lumi_keeps_the_constraint_of_each_measurement():
    document = counting(
        30, 5, 20, modifier("lumi", "lumi"), settings=[{"name": "lumi", "auxdata": [1], "sigmas": [0.1]}]
    )
    settings = [{"name": "lumi", "auxdata": [2], "sigmas": [0.5]}]
    document["measurements"].append({"name": "second", "config": {"poi": "mu", "parameters": settings}})
    renamed = templfit.rename(templfit.load(document), modifiers={"lumi": "lumi_2018"})
    parameter = templfit.load(renamed, measurement="second").declared.sets["lumi_2018"]
    assert (parameter.inits, parameter.auxdata, parameter.sigmas) == ((2,), (2,), (0.5,))


def peaks(*channels):
    """Unbinned channels that share a pdf by its name."""
    peak = {"name": "peak", "type": "gaussian", "x": "x", "mean": "m", "sigma": 1}
    unbinned = [
        {"name": name, "observables": [{"name": "x", "range": [-9, 9]}], "pdf": "peak", "events": {"x": events}}
        for name, events in channels
    ]
    measurement = {"name": "main", "config": {"poi": "m", "parameters": [{"name": "m", "bounds": [[-5, 5]]}]}}
    return templfit.load({"unbinned": unbinned, "pdfs": [peak], "measurements": [measurement], "version": "templfit-1"})


def test_unbinned_channels_are_pruned_renamed_split_and_combined():
    def fitted(edited):
        return dict(templfit.fit(templfit.load(edited.to_dict()).model()).values)

    both = peaks(("a", [0.5, 1.5]), ("b", [1.5, 2.5]))
    assert fitted(templfit.prune(both, channels="a")) == pytest.approx({"m": 2}, abs=1e-4)
    assert fitted(templfit.rename(both, modifiers={"m": "mass"})) == pytest.approx({"mass": 1.5}, abs=1e-4)
    assert fitted(split_parameter(both, "m", None, [])[0]) == pytest.approx({"m_a": 1, "m_b": 2}, abs=1e-4)
    combined = templfit.combine([both, {"file": peaks(("c", [-1.0])), "suffix": "_c"}])
    assert fitted(combined) == pytest.approx({"m": 1.5, "m_c": -1}, abs=1e-4)


def test_an_edited_combination_does_not_claim_that_nothing_is_shared():
    combined = templfit.combine(two_parts())
    assert combined.correlated == {"k": [0, 1], "mu": [0, 1]}
    assert not hasattr(templfit.rename(combined, modifiers={"k": "q"}), "correlated")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"parameters": [{"name": "k", "init": [1]}]}, "parameter 'k': unknown key 'init'; did you mean 'inits'"),
        ({"correlations": [{"parameters": ["k"], "correlation": "high"}]}, "correlations: correlation"),
        ({"constraints": [{"fit": {"result": "fit"}}]}, "the fit result"),
        ({"joins": "outer"}, "did you mean 'join'"),
    ],
)
def test_faults_in_the_options_of_a_combination_are_located(options, words):
    with pytest.raises(templfit.InputError, match=words):
        templfit.combine(two_parts(), **options)


def test_a_combination_file_is_no_input_of_another():
    with pytest.raises(templfit.InputError, match="a combination file cannot be an input"):
        templfit.combine([{"inputs": [{"file": "search.json"}]}])
