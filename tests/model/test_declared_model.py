"""The typed model: it is frozen, true to its JSON, and open to new kinds of modifier."""

import hashlib
import json
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from models import MU
from scipy import stats

import templfit
from templfit.expression import parse
from templfit.model.effects import BinFactors, FormulaFactors, TemplateSum
from templfit.model.modifiers import Modifier, NormFactor
from templfit.model.parameters import free_factor, unit_gaussian
from validation.random_models import extended, histfactory, modifier, sample, workspace

ROOT = Path(__file__).parents[2]


class Growth(Modifier):
    data: tuple[float, ...]

    @classmethod
    def parameter(cls, name, uses):
        return unit_gaussian(name, cls.kind)

    def effect(self, template):
        return FormulaFactors(tuple(parse(f"exp({rate} * {self.name})") for rate in self.data))

    def check(self, template):
        template.require_bins("data", self.data)


class Leak(Modifier):
    data: float

    @classmethod
    def parameter(cls, name, uses):
        return unit_gaussian(name, cls.kind)

    def effect(self, template):
        return TemplateSum(template.nominal, (parse(self.name),), np.full((1, template.bins), self.data))


def two_bins(*modifiers):
    samples = [sample("signal", [3, 1], MU), sample("background", [20, 10.5], *modifiers)]
    return workspace({"search": ([25, 9], *samples)})


def sha256(document):
    return hashlib.sha256(json.dumps(document, sort_keys=True, ensure_ascii=False).encode()).hexdigest()


@given(st.sampled_from([histfactory, extended]), st.integers(0, 10**6))
def test_the_digest_is_that_of_the_json_as_it_was_written(make, seed):
    document = json.loads(json.dumps(make(seed)))
    loaded = templfit.load(document)
    assert loaded.digest() == sha256(document)
    assert sha256(loaded.to_dict() | {"version": document["version"]}) == sha256(document)


def test_stated_defaults_and_empty_lists_count_in_the_digest():
    variation = {"name": "x", "type": "normsys", "data": {"hi": 2, "lo": 0.5}, "interpolation": "polyexp"}
    document = two_bins(variation) | {"formulas": [], "groups": {}, "unbinned": []}
    document["measurements"][0]["config"]["correlations"] = []
    document["channels"][0]["masked"] = False
    for loaded in (templfit.load(document), templfit.load(two_bins())):
        assert pickle.loads(pickle.dumps(loaded)).to_dict() == loaded.to_dict()
    assert templfit.load(document).digest() == sha256(document)


@pytest.mark.parametrize(
    "change",
    [
        lambda held: setattr(held, "source", "other"),
        lambda held: setattr(held, "channels", ()),
        lambda held: setattr(held.channels[0], "name", "other"),
        lambda held: setattr(held.channels[0].samples[1].modifiers[0].data, "hi", 3),
        lambda held: setattr(held.declared.sets["mu"], "inits", (2,)),
        lambda held: held.channels[0].samples[0].data.append(1),
        lambda held: held.channels[0].samples[0].nominal.fill(1),
        lambda held: held.channels[0].samples[1].norms.hi.fill(1),
        lambda held: held.declaration.groups.clear(),
        lambda held: held.declared.sets.clear(),
        lambda held: held.observations.clear(),
    ],
)
def test_a_workspace_cannot_be_changed(change):
    held = templfit.load(two_bins(modifier("x", "normsys", {"hi": 1.1, "lo": 0.9})) | {"groups": {"all": ["x"]}})
    with pytest.raises((AttributeError, ValueError)):
        change(held)


def test_a_workspace_shares_nothing_with_dicts():
    document = two_bins()
    held = templfit.load(document)
    document["observations"][0]["data"][0] = 0
    held.to_dict()["channels"][0]["samples"][0]["data"][0] = 0
    assert held.digest() == sha256(two_bins())


def test_parts_made_in_python_are_checked_like_json():
    held = templfit.load(two_bins())
    (channel,) = held.channels
    broken = channel.replace(samples=[channel.samples[0].replace(data=np.array([1, np.nan]))])
    with pytest.raises(templfit.InputError, match=r"channel 'search', sample 'signal', data, item 1.*finite"):
        held.derive(held.declaration.replace(channels=[broken]))


def test_the_shipped_schema_follows_from_the_classes():
    # In a process of its own, since tests define further classes.
    printed = subprocess.run([sys.executable, "-m", "templfit.model.schema"], capture_output=True, check=True).stdout
    assert json.loads(printed) == json.loads((ROOT / "schemas" / "workspace.schema.json").read_text())


def test_new_kinds_have_their_own_effects():
    model = templfit.load(two_bins(modifier("g", "growth", [0.1, -0.2]), modifier("k", "leak", 2))).model()

    def closed_form(mu, g, k):
        yields = mu * np.array([3, 1]) + np.exp(g * np.array([0.1, -0.2])) * (np.array([20, 10.5]) + 2 * k)
        return stats.poisson.logpmf([25, 9], yields).sum() + stats.norm.logpdf([g, k]).sum()

    point = {"mu": 0.7, "g": 1.3, "k": -0.4}
    assert model.twice_nll(point) == pytest.approx(-2 * closed_form(**point))


@pytest.mark.parametrize(
    ("stated", "words"),
    [
        (modifier("g", "growth", [0.1]), "modifier 'g': data has 1 bins but the sample has 2"),
        (modifier("g", "growth", "steep"), "modifier 'g', data: expected array"),
        (modifier("g", "growths", [0.1, 0.2]), "did you mean 'growth'"),
        (modifier("mu", "growth", [0.1, 0.2]), "one name cannot be a normfactor in .* and a growth"),
    ],
)
def test_a_new_kind_is_checked_like_the_others(stated, words):
    with pytest.raises(templfit.InputError, match=words):
        templfit.load(two_bins(stated))


def test_a_kind_must_say_what_it_does_and_cannot_replace_another():
    with pytest.raises(templfit.InputError, match="Idle must define 'parameter'"):

        class Idle(Modifier):
            pass

    with pytest.raises(templfit.InputError, match="already a modifier of the type 'lumi'"):

        class Lumi(NormFactor):
            pass


def test_a_kind_from_a_script_reaches_a_process_that_cannot_import_it():
    class Swell(Modifier):
        data: float
        power: int = 1

        @classmethod
        def parameter(cls, name, uses):
            return unit_gaussian(name, cls.kind)

        def effect(self, template):
            return FormulaFactors((parse(f"1 + {self.data} * {self.name}^{self.power}"),))

    held = templfit.load(two_bins(modifier("s", "swell", 0.1, power=2)))
    code = "import pickle, sys; print(pickle.load(sys.stdin.buffer).model().yields({'s': 2, 'mu': 0})['search'][0])"
    done = subprocess.run([sys.executable, "-c", code], input=pickle.dumps(held), capture_output=True, check=True)
    assert float(done.stdout) == pytest.approx(20 * (1 + 0.1 * 2**2))


class Unchecked(Modifier):
    data: tuple[str, ...]

    @classmethod
    def parameter(cls, name, uses):
        return free_factor(name, cls.kind)

    def effect(self, template):
        return FormulaFactors(tuple(map(parse, self.data))) if self.data else BinFactors(self.name)


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (["u", "u", "u"], "its effect has 3 bins but the sample has 2"),
        (["u", "v"], "its effect uses 'v', which is not a parameter"),
        ([], "its effect needs a parameter with a component for each of 2 bins"),
    ],
)
def test_an_effect_that_does_not_fit_is_refused(data, words):
    with pytest.raises(templfit.InputError, match=f"sample 'background', modifier 'u': {words}"):
        templfit.load(two_bins(modifier("u", "unchecked", data)))


def test_a_field_that_json_cannot_fill_spoils_only_its_own_kind():
    class Gridded(Growth):
        data: np.ndarray

    with pytest.raises(templfit.InputError, match="ndarray"):
        templfit.load(two_bins(modifier("g", "gridded", [1, 2])))
    with pytest.raises(templfit.InputError, match="modifier 'x', data: expected object"):
        templfit.load(two_bins(modifier("x", "normsys", 1)))


def test_a_new_modifier_is_checked_beside_those_that_an_edit_keeps():
    held = templfit.load(ROOT / "examples" / "search.json")
    channel, *other_channels = held.channels
    first, *other_samples = channel.samples
    edited = first.replace(modifiers=(*first.modifiers, NormFactor(name="", data=None)))
    channels = (channel.replace(samples=(edited, *other_samples)), *other_channels)
    with pytest.raises(templfit.InputError, match=f"sample {first.name!r}, modifier '', name"):
        held.derive(held.declaration.replace(channels=channels))
