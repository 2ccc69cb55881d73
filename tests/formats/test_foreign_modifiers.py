"""A kind of modifier that a format does not have is refused by name."""

import pytest

import templfit
from templfit.model.effects import Factor
from templfit.model.modifiers import Modifier, NormFactor, NormSys
from templfit.model.modifiers.modifier import KINDS
from templfit.model.parameters import free_factor


@pytest.fixture(autouse=True)
def new_kinds():
    class Boost(Modifier):
        data: None

        @classmethod
        def parameter(cls, name, uses):
            return free_factor(name, cls.kind)

        def effect(self, template):
            return Factor(self.name)

    class LikeNormFactor(NormFactor):
        pass

    class LikeNormSys(NormSys):
        pass

    yield
    for kind in (Boost, LikeNormFactor, LikeNormSys):
        del KINDS[kind.kind]


@pytest.mark.parametrize(("to", "name"), [("datacard", "card.txt"), ("xml", "top.xml"), ("hs3", "model.json")])
@pytest.mark.parametrize("nominal", [[5, 6], [0, 0]])
@pytest.mark.parametrize(
    ("kind", "data"),
    [
        ("boost", None),
        ("likenormfactor", None),
        ("likenormsys", {"hi": 1.1, "lo": 0.9}),
        ("morph", {"points": [0, 1], "templates": [[5, 6], [7, 8]]}),
    ],
)
def test_it_is_neither_dropped_nor_written_as_another(tmp_path, to, name, nominal, kind, data):
    samples = [
        {"name": "signal", "data": [1, 2], "modifiers": [{"name": "mu", "type": "normfactor", "data": None}]},
        {"name": "top", "data": nominal, "modifiers": [{"name": "k", "type": kind, "data": data}]},
    ]
    document = {
        "channels": [{"name": "sr", "samples": samples}],
        "observations": [{"name": "sr", "data": [6, 8]}],
        "measurements": [{"name": "m", "config": {"poi": "mu", "parameters": []}}],
        "version": "templfit-1",
    }
    workspace = templfit.load(document)
    with pytest.raises(
        templfit.InputError, match=f"express a {kind} modifier: channel 'sr', sample 'top', modifier 'k'"
    ):
        templfit.convert(workspace, tmp_path / name, to=to, lossy=True)
    assert not list(tmp_path.iterdir())
