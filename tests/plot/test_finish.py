"""What figures and tables mark, leave out and round."""

import numpy as np
import pytest
from matplotlib.colors import to_hex
from models import MU, modifier, sample, workspace

import templfit
from templfit import plot
from templfit.plot.styles import RED
from templfit.plot.texts import p_text, piece_texts


def model_of(channels, **choices):
    return templfit.load(workspace(channels)).model(**choices)


def rate(name, size):
    shifted = {"hi_data": [100 + size], "lo_data": [100 - size]}
    return modifier(name, "histosys", shifted)


def measurement():
    background = sample("b", [100], rate("a", 10), rate("c", 5), modifier("stat", "staterror", [8]))
    region = ([90], sample("b", [100], modifier("unused", "staterror", [8])))
    return model_of({"sr": ([150], sample("s", [50], MU), background), "vr": region}, mask="vr")


def rows_of(figure):
    return [label.get_text() for label in figure.axes[0].get_yticklabels()]


def test_parameters_of_a_masked_region_take_no_rows():
    assert rows_of(plot.impacts(templfit.impacts(measurement()))) == ["a", "stat[0]", "c"]
    assert set(rows_of(plot.correlations(templfit.fit(measurement())))) == {"mu", "a", "c", "stat[0]"}


def test_groups_are_followed_by_what_is_in_none():
    figure = plot.grouped_impacts(templfit.impacts(measurement(), groups={"first": ["a"]}))
    assert rows_of(figure)[3:] == ["first", "MC statistics", "Other systematics"]
    assert [bar.get_width() for bar in figure.axes[0].patches[3:]] == pytest.approx(np.array([10, 8, 5]) / 50, rel=1e-3)


def test_the_blinded_range_is_shaded_and_named():
    model = model_of({"sr": ([9] * 4, sample("s", [1] * 4, MU), sample("b", [9] * 4))}, blind="sr:1-2")
    figure = plot.stack(templfit.yields(model, postfit=False))
    (shade,) = (item for item in figure.axes[0].collections if item.get_label() == "Blinded")
    assert set(shade.get_paths()[0].vertices[:, 0]) == {0.5, 2.5}
    assert figure.get_supxlabel() == "Blinded: sr:1-2"


def test_no_automatic_colour_is_like_a_chosen_one():
    model = model_of({"sr": ([40], sample("s", [1], MU), *(sample(name, [10]) for name in "abcd"))})
    figure = plot.stack(templfit.yields(model, postfit=False), colours={"s": "red"})
    colours = {to_hex(patch.get_facecolor()) for patch in figure.axes[0].patches if patch.get_fill()}
    assert len(colours) == 5
    assert RED not in colours


def test_one_long_label_leaves_the_summary_level():
    model = model_of({name: ([9], sample("s", [1], MU), sample("b", [9])) for name in "abcd"})
    figure = plot.summary(templfit.yields(model, postfit=False), labels={"a": "Signal region $m > 1$"})
    labels = figure.axes[1].get_xticklabels()
    assert labels[0].get_text() == "Signal\nregion $m > 1$"
    assert {label.get_rotation() for label in labels} == {0}


def test_numbers_keep_their_digits_and_no_more():
    assert p_text(0.9, False) == "= 0.900"
    assert piece_texts([(0.7, 2.3)]) == ["0.700 to 2.30"]
    model = model_of({"sr": ([704.4262306], sample("s", [1], MU), sample("b", [700]))})
    assert next(templfit.yields(model, postfit=False).tables()).rows[-1] == ["data", "704.4"]
