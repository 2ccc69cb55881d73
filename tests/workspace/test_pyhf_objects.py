"""pyhf's models, workspaces and patches as inputs, and a patchset used as pyhf's is."""

import re

import jsonpatch
import numpy as np
import pyhf
import pytest
from models import MU, two_bins
from pyhf_models import CONVENTIONS, COUNTS, codes, rich, single

import templfit
from validation.random_models import modifier, sample

WHOLE = templfit.load(two_bins())
BACKGROUND = templfit.prune(WHOLE, samples="signal")
POINTS = {"light": ([300, 100], WHOLE), "heavy": ([700.5, 100], [])}
PATCHSET = templfit.PatchSet.create(BACKGROUND, POINTS, labels=["m1", "m2"], hepdata="ins1234567")


def assert_same_likelihood(workspace, data, theirs, seed=0):
    x = theirs.config.suggested_init() + np.random.default_rng(seed).uniform(-0.4, 0.4, theirs.config.npars)
    found = workspace.model().twice_nll(dict(zip(theirs.config.par_names, x, strict=True)))
    assert found == pytest.approx(pyhf.infer.mle.twice_nll(x, data, theirs)[0], abs=1e-8)


@pytest.mark.parametrize("options", CONVENTIONS, ids=str)
def test_a_model_keeps_its_conventions_and_auxiliary_data(options):
    data, model = rich(**options)
    data[5:] = np.array(data[5:]) * 1.05 + 0.02
    workspace = templfit.load(model, data=data)
    assert workspace.pois == ("mu",)
    for seed in range(3):
        assert_same_likelihood(templfit.load(workspace.to_dict()), data, model, seed)


def test_a_plain_model_loads_as_its_workspace_does():
    theirs = pyhf.Workspace(two_bins())
    model = theirs.model()
    assert templfit.load(theirs).digest() == WHOLE.digest()
    for data in (theirs.data(model), np.array([51, 48]), {"sr": np.array([51, 48])}):
        workspace = templfit.load(model, data=data)
        assert workspace.to_dict()["version"] == "1.0.0"
        assert workspace.declared.sets == WHOLE.declared.sets
        assert not workspace.warnings


def test_later_changes_of_the_config_are_kept():
    _, model = rich()
    model.config.set_poi("xs")
    model.config.param_set("mu").suggested_bounds = [(-2, 3)]
    model.config.param_set("jes").suggested_init = [0.5]
    model.config.param_set("jes").suggested_fixed = True
    workspace = templfit.load(model, data=COUNTS)
    sets = workspace.declared.sets
    assert workspace.pois == ("xs",)
    assert sets["mu"].limits() == (-2, 3)
    assert (sets["jes"].inits, sets["jes"].fixed) == ((0.5,), (True,))


def test_without_data_every_result_says_so():
    with pytest.warns(templfit.InputWarning, match="no data were given"):
        model = templfit.load(rich()[1]).model()
    assert model.data()["signal"] == pytest.approx([64, 49])
    assert "no data were given" in templfit.fit(model).warnings[0]


def test_the_interpolation_holds_for_what_a_patch_adds():
    samples = [sample("s", [5], MU), sample("b", [20])]
    added = modifier("xs", "normsys", {"hi": 1.5, "lo": 0.9})
    patch = [{"op": "add", "path": "/channels/0/samples/1/modifiers/0", "value": added}]
    workspace = templfit.load(single(samples, **codes("code1")), data=[22], patches=[patch])
    assert workspace.model().yields({"mu": 0, "xs": 0.5})["sr"] == pytest.approx(20 * 1.5**0.5)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: templfit.load(rich()[1], data=[1, 2]), "must be 5 counts, with or without 8 auxiliary values"),
        (lambda: templfit.load(rich()[1], data={"signl": [1, 2]}), "did you mean 'signal'"),
        (lambda: templfit.load(rich()[1], data={"signal": [1, 2]}), "'control': there is no observation"),
        (lambda: templfit.load(rich()[1], snapshot="best"), "a snapshot can be chosen only"),
        (lambda: templfit.load(two_bins(), data=[1, 2]), "only for a pyhf.Model"),
        (lambda: templfit.load(BACKGROUND, patches=PATCHSET), "are alternatives"),
        (lambda: templfit.load(BACKGROUND, patches=[pyhf.PatchSet(PATCHSET.to_dict())]), "are alternatives"),
        (lambda: templfit.load(WHOLE, patches=[PATCHSET["light"]]), "with light: "),
        (lambda: PATCHSET["ligt"], "did you mean 'light'"),
        (lambda: PATCHSET[300, 50], "there is no patch (300, 50)"),
        (lambda: PATCHSET[0], "by its name or a tuple of values, not 0"),
    ],
)
def test_a_wrong_input_is_named(call, words):
    with pytest.raises(templfit.InputError, match=re.escape(words)):
        call()


def test_patches_may_be_objects_alone_or_in_a_list():
    operations = PATCHSET.extract("light")
    for patch in (PATCHSET["light"], pyhf.PatchSet(PATCHSET.to_dict())["light"], jsonpatch.JsonPatch(operations)):
        for patches in (patch, [patch], iter([patch])):
            assert templfit.load(BACKGROUND, patches=patches).digest() == WHOLE.digest()
    assert PATCHSET.apply(BACKGROUND, PATCHSET["light"]).digest() == WHOLE.digest()


def test_a_patchset_is_used_as_pyhfs():
    theirs = pyhf.PatchSet(PATCHSET.to_dict())
    for key in ("labels", "description", "references", "digests", "metadata"):
        assert getattr(PATCHSET, key) == getattr(theirs, key)
    for ours, patch in zip(PATCHSET, theirs, strict=True):
        assert (ours.name, ours.values, ours.metadata) == (patch.name, patch.values, patch.metadata)
        assert ours.apply(BACKGROUND.to_dict()) == patch.apply(BACKGROUND.to_dict())
    for key in ("light", (300, 100), [300.0, 100], np.array([300, 100])):
        assert key in PATCHSET
        assert PATCHSET[key] == PATCHSET.patches[0]
    assert "other" not in PATCHSET
    assert "signal" in pyhf.Workspace(BACKGROUND.to_dict()).model(patches=[PATCHSET["light"]]).config.samples


def test_changing_a_patch_leaves_its_set_alone():
    PATCHSET["light"].patch[0]["value"]["data"][0] = 99
    assert PATCHSET.apply(BACKGROUND, "light").digest() == WHOLE.digest()


def test_a_model_that_was_edited_after_it_was_built_is_refused():
    model = pyhf.simplemodels.uncorrelated_background([12, 11], [50, 52], [3, 7])
    model.spec["channels"][0]["samples"][0]["data"] = [30, 30]
    with pytest.raises(templfit.InputError, match="does not follow from its spec"):
        templfit.load(model, data=[51, 48])
