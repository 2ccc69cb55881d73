"""What the tests of datacards share."""

import numpy as np

from templfit.formats.rootfile import RootHistogram, write_histograms

HEAD = """imax 1
jmax 2
kmax *
bin sr
observation 30
bin     sr  sr  sr
process sig top qcd
process 0   1   2
rate    4   20  6
"""


def with_shapes(*lines, head=HEAD):
    """The head with shapes lines, given without their first word."""
    return head.replace("bin sr\n", "".join(f"shapes {line}\n" for line in lines) + "bin sr\n")


def write_shapes(path, contents, variances=None):
    """Histograms with bins of width 1, from lists by name. They have no errors unless ``variances`` lists some."""
    histograms = {}
    for name, values in contents.items():
        spread = (variances or {}).get(name, np.zeros(len(values)))
        edges = np.arange(len(values) + 1.0)
        histograms[name] = RootHistogram(np.array(values, float), np.array(spread, float), [edges])
    write_histograms(path, histograms)


def yields(workspace, **values):
    return workspace.model().yields(values)["sr"]
