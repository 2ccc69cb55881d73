"""Events from text files, and objects in ROOT files that hold no events or counts."""

import re

import hist
import pytest
import uproot

import templfit
from templfit import unbinned as u

SHAPES = u.factory("Gaussian::g(x[-20,20],mean[3,-7,13],2)")


@pytest.mark.parametrize(
    "text",
    [
        "x\n1\n# x\n2\n# from here on x is from run 2\n3\n",
        "# a peak with mean near 3\nx\n# in GeV\n1\n2\n3",
        "a peak with mean near 3\nx\n1\n2\n3",
        "Selected events\nrun 7, mean 3\n\nx,w\n1,1\n2,1\n3,1\n",
        "Selected events,\n,\nx,w\n1,1\n,\n2,\n3,1\n",
        "\ufeffx;w\r\n1;0,5\r\n2;0,5\r\n\r\n3;0,5\r\n",
        "x,w\r1,1\r2,1\r3,1\r",
        ",x\n0,1\n1,2\n2,3\n",
        "x,w\n1,1,\n2,1,\n3,1,\n",
        "w,\tx\n1,\t1\n1,\t2\n1,\t3\n",
        "w\t\tx\n1\t\t1\n1\t\t2\n1\t\t3\n",
        'note,"x"\n"a; b, #c",1\nµ,"2"\n,3\n',
        "# run 7\n# x w\n1 1\n2 1\n# x w\n3 1\n",
    ],
)
def test_every_event_is_read(text, write):
    (channel,) = SHAPES.workspace("g", write("events.csv", text)).to_dict()["unbinned"]
    assert channel["events"] == {"x": [1, 2, 3]}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("x,w\n1,1\n\n# run 2\nx,w\n2,1\n", "line 5: a second header"),
        ("x,w\n1,1\n\ufeffw,x\n1,2\n", "line 3: a second header"),
        ("x,w\nx,w\n1,1\n", "line 2: a second header"),
        ("x\n" + "1\n" * 60_000 + "x\n2\n", "line 60002: a second header"),
        ("# x w\n1 5\n# w x\n5 2\n", "line 3: a second header"),
        ("1\n2\n", "line 1: a header line must name the columns"),
        ("x,w\n1,5,2,5\n", "line 2: 4 values for 2 columns"),
        ("x,w\n1,1,\n2,1,7\n", "line 3: 3 values for 2 columns"),
        ("x w\n1 1\n2\n", "line 3: 1 value for 2 columns"),
        ("x,w\n1,1\n,1\n", "line 3: '' is not a number"),
        ("x,w\n#N/A,1\n", "line 2: '#N/A' is not a number"),
        ('x\n1\n""\n2\n', "line 3: '' is not a number"),
        ("x\nGeV\n1\n", "line 2: 'GeV' is read as the header"),
        ("x,x\n1,2\n", "line 1: the column 'x' is there twice"),
        ("\n\n", "the file is empty"),
    ],
    ids=lambda value: value[:20],
)
def test_a_faulty_line_is_named(text, words, write):
    with pytest.raises(templfit.InputError, match=re.escape(f"events.csv: {words}")):
        u.Uniform(u.Observable("x", 0, 9)).workspace(write("events.csv", text))


def test_booleans_select_events_but_are_no_values():
    pdf = u.Uniform(u.Observable("x", 0, 9))
    (channel,) = pdf.workspace({"x": [1, 2], "good": [False, True]}, selection="good").to_dict()["unbinned"]
    assert channel["events"] == {"x": [2]}
    with pytest.raises(templfit.InputError, match="holds booleans"):
        pdf.workspace([False, True])


@pytest.mark.parametrize(("name", "root_class"), [("profile", "TProfile"), ("note", "TObjString")])
def test_other_root_objects_are_refused_by_class(name, root_class, tmp_path):
    path = tmp_path / "objects.root"
    with uproot.recreate(path) as file:
        file["profile"] = hist.Hist.new.Reg(2, 0, 2).WeightedMean()
        file["note"] = "12"
    config = {"file": str(path), "channels": [{"name": "c"}], "samples": [{"name": "s", "histogram": name}]}
    with pytest.raises(templfit.InputError, match=f"is a {root_class}, not a histogram$"):
        templfit.build(config)
    with pytest.raises(templfit.InputError, match=f"is a {root_class}, not a tree$"):
        SHAPES.model("g", f"{path}:{name}")
    with uproot.open(path) as file, pytest.raises(templfit.InputError, match=f"a {root_class} cannot be used"):
        templfit.Builder().add_channel("c", file[name])
