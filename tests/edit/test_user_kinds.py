"""Every operation treats a kind of modifier that a user defines as it treats the built-in ones."""

import numpy as np
import pytest
from models import MU

import templfit
from templfit.model.effects import Interpolation, ShapeVariations
from templfit.model.modifiers import NormSys
from templfit.model.modifiers.modifier import KINDS, Modifier
from templfit.model.modifiers.normsys import NormSysData
from templfit.model.parameters import unit_gaussian
from templfit.model.parts import Numbers, times
from validation.random_models import modifier, normsys, sample, workspace

SIGNAL = np.array([1.0, 2, 3])
BACKGROUND = np.array([10.0, 20, 30])
SHIFT = np.array([1.0, -2, 4])


@pytest.fixture(autouse=True)
def kinds():
    """They are forgotten afterwards, since they would show in the schema that other tests read."""

    class Shift(Modifier, frozen=True, kw_only=True):
        """The template gains ``data`` events for each sigma."""

        data: Numbers

        @classmethod
        def parameter(cls, name, uses):
            return unit_gaussian(name, cls.kind)

        def effect(self, template):
            shift = np.array([self.data], float)
            curves = {Interpolation("linear"): np.arange(1)}
            return ShapeVariations((self.name,), template.nominal + shift, template.nominal - shift, curves)

        def scaled(self, on_yields, on_errors):
            return self.replace(data=times(self.data, on_yields))

        def with_bins(self, kept):
            return self.replace(data=tuple(self.data[position] for position in kept))

    class Inverse(NormSys, frozen=True, kw_only=True):
        """A normsys with its sides swapped."""

        def effect(self, template):
            return NormSys(name=self.name, data=NormSysData(hi=self.data.lo, lo=self.data.hi)).effect(template)

    yield
    del KINDS[Shift.kind], KINDS[Inverse.kind]


def document(shift=SHIFT, channel="sr"):
    background = sample("b", BACKGROUND.tolist(), modifier("tilt", "shift", list(shift)), normsys("a", 1.1, 0.9))
    channels = {channel: ([11, 22, 33], sample("s", SIGNAL.tolist(), MU), background)}
    return workspace(channels, [{"name": "tilt", "bounds": [[-4, 4]]}])


def yields_at(edited, channel="sr", **values):
    return edited.model().yields(values)[channel]


def test_it_is_renamed_with_its_setting():
    renamed = templfit.rename(templfit.load(document()), modifiers={"tilt": "slope"})
    assert yields_at(renamed, slope=2) == pytest.approx(SIGNAL + BACKGROUND + 2 * SHIFT)
    assert renamed.declared.sets["slope"].limits() == (-4, 4)


def test_it_is_scaled():
    scaled = templfit.scale(templfit.load(document()), 3)
    assert yields_at(scaled, tilt=1) == pytest.approx(3 * (SIGNAL + BACKGROUND + SHIFT))


def test_it_is_pruned_by_bin_name_and_type():
    whole = templfit.load(document())
    shortened = templfit.prune(whole, bins={"sr": [1]})
    assert yields_at(shortened, tilt=1) == pytest.approx((SIGNAL + BACKGROUND + SHIFT)[[0, 2]])
    for pruned in (templfit.prune(whole, modifiers="tilt"), templfit.prune(whole, modifier_types="shift")):
        assert {change.place for change in templfit.diff(whole, pruned).changes} == {
            "channel 'sr', sample 'b', shift 'tilt'",
            "measurement 'main', parameter 'tilt'",
        }


def test_it_is_sorted_and_inspected():
    ordered = templfit.sort(templfit.load(document()))
    assert [item["type"] for item in ordered.to_dict()["channels"][0]["samples"][0]["modifiers"]] == [
        "normsys",
        "shift",
    ]
    assert ("tilt", "constrained_by_normal", ["shift"]) in templfit.inspect(ordered).systematics


def test_it_is_shared_in_a_combination():
    combined = templfit.combine([document(), document(2 * SHIFT, "cr")])
    assert combined.correlated["tilt"] == [0, 1]
    assert yields_at(combined, "cr", tilt=1) == pytest.approx(SIGNAL + BACKGROUND + 2 * SHIFT)


def test_it_comes_from_a_patch_a_patchset_and_a_builder():
    whole = templfit.load(document())
    change = {"op": "replace", "path": "/channels/0/samples/1/modifiers/0/data/0", "value": 5}
    assert yields_at(templfit.load(whole, patches=[[change]]), tilt=1)[0] == pytest.approx(1 + 10 + 5)

    without = templfit.prune(whole, modifiers="tilt")
    patchset = templfit.PatchSet.create(without, {"tilted": ([1], whole)}, labels=["m"])
    assert yields_at(patchset.apply(without, "tilted"), tilt=1) == pytest.approx(SIGNAL + BACKGROUND + SHIFT)

    builder = templfit.Builder()
    builder.add_channel("sr", [11, 22, 33])
    builder.add_sample("sr", "b", BACKGROUND, normfactors="mu")
    builder.add_modifier("tilt", "shift", SHIFT)
    assert yields_at(builder.workspace(), tilt=-1) == pytest.approx(BACKGROUND - SHIFT)


def test_its_variations_are_linted():
    assert not templfit.check(templfit.load(document())).findings
    (finding,) = templfit.check(templfit.load(document([12.0, 0, 0]))).findings
    assert finding.kind == "negative variation"
    assert finding.detail.startswith("shift: ")


def test_pyhf_json_refuses_it_by_name():
    with pytest.raises(templfit.InputError, match=r"cannot express a shift modifier: .*modifier 'tilt'"):
        templfit.convert(templfit.load(document()), to="pyhf", lossy=True)


def test_a_subclass_of_a_kind_of_pyhf_is_another_kind():
    swapped = modifier("a", "inverse", {"hi": 1.1, "lo": 0.9})
    loaded = templfit.load(workspace({"sr": ([10], sample("s", [10], MU, swapped))}))
    assert loaded.to_dict()["version"] == "templfit-1"
    with pytest.raises(templfit.InputError, match="cannot express an inverse modifier"):
        templfit.convert(loaded, to="pyhf", lossy=True)


def test_derivatives_in_the_yields_refuse_it():
    with pytest.raises(templfit.InputError, match="type 'shift' follows the yields"):
        templfit.sensitivity(templfit.load(document()).model())
