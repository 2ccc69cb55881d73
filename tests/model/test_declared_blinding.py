"""A channel's key ``blinded`` acts like the option ``blind``, and survives edits."""

import math

import numpy as np
import pytest

import templfit

SECRET = [7654, 4567]


def built(**options):
    builder = templfit.Builder()
    builder.add_channel("sr", [104, 93, *SECRET], **options)
    builder.add_sample("sr", "s", [1, 2, 11, 5], normfactors=["mu"])
    builder.add_sample("sr", "b", [99, 90, 30, 4])
    builder.add_normsys("rate", 1.1, 0.9, samples="b")
    return builder.workspace()


def with_key(blinded):
    document = built().to_dict()
    document["channels"][0]["blinded"] = blinded
    return templfit.load(document)


@pytest.mark.parametrize(
    ("workspace", "option"),
    [
        (lambda: built(blind_above=0.1), "sr:2-3"),
        (lambda: with_key([3, 0, 2]), "sr:0,2-3"),
        (lambda: with_key(True), "sr"),
    ],
)
def test_results_are_those_of_the_option(workspace, option):
    for verb in (templfit.upper_limit, templfit.significance, lambda model: templfit.yields(model, fixed={"mu": 0})):
        stored = verb(workspace().model()).to_dict()
        given = verb(built().model(blind=option)).to_dict()
        assert {**stored, "digest": None} == {**given, "digest": None}


def test_the_expected_limit_includes_the_blinded_bins():
    limit = templfit.upper_limit(built(blind_above=0.1).model())
    assert math.isnan(limit.observed)
    assert limit.expected[2] < templfit.upper_limit(built().model(mask="sr:2-3")).expected[2] / 5


def test_the_option_adds_to_the_key():
    data = templfit.yields(with_key([3]).model(blind="sr:2"), postfit=False).channel("sr")["data"]
    np.testing.assert_array_equal(data, [104, 93, np.nan, np.nan])


def test_edits_keep_it():
    workspace = with_key([2, 3])
    renamed = templfit.rename(workspace, channels={"sr": "other"})
    assert [channel.blinded for channel in templfit.combine([workspace, renamed]).channels] == [(2, 3), (2, 3)]
    assert templfit.prune(workspace, bins={"sr": [0, 2]}).channels[0].blinded == (1,)
    merged = templfit.combine([with_key([0]), workspace], join="outer", merge_channels=True)
    assert merged.channels[0].blinded == (0, 2, 3)


@pytest.mark.parametrize(
    ("to", "name"), [("pyhf", "a.json"), ("hs3", "a.json"), ("xml", "a.xml"), ("datacard", "a.txt")]
)
def test_no_other_format_takes_it(to, name, tmp_path):
    with pytest.raises(templfit.InputError, match="cannot express blinded bins"):
        templfit.convert(with_key([2]), tmp_path / name, to=to, lossy=True)
    assert not list(tmp_path.iterdir())


def test_a_bin_that_does_not_exist():
    with pytest.raises(templfit.InputError, match="channel 'sr': the blinded bin 4 does not exist"):
        with_key([4])


def test_a_difference_is_short_and_quotes_no_blinded_data():
    workspace = with_key([2, 3])
    assert [change[1:] for change in templfit.diff(workspace, templfit.prune(workspace, bins={"sr": [0]})).changes] == [
        ("channel 'sr'", "4 bins to 3"),
        ("channel 'sr', blinded", "bins [2,3] to [1,2]"),
    ]
    changes = templfit.diff(built(), built(blind_above=0.1)).changes
    assert ("changed", "observation 'sr', data", "") in changes


@pytest.mark.parametrize(("to", "name"), [("pyhf", "a.json"), ("datacard", "a.txt")])
def test_a_refused_validation_region_is_named_with_the_remedy(to, name, tmp_path):
    with pytest.raises(templfit.InputError, match=r"validation region.*prune -c sr"):
        templfit.convert(built(validation=True), tmp_path / name, to=to)
