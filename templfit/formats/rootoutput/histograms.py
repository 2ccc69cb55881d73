"""Histograms and graphs as ROOT's objects."""

from collections.abc import Sequence

import numpy as np

from templfit.base.arrays import Array
from templfit.formats.rootoutput.basics import (
    DOUBLE_ARRAY,
    FILL,
    FLOAT_ARRAY,
    HASH_LIST,
    LINE,
    LIST,
    MARKER,
    NAMED,
    NOT_DELETED,
    TEXT,
    double_array,
)
from templfit.formats.rootoutput.encoding import Instance, RootClass
from templfit.formats.rootoutput.kinds import (
    BOOL,
    COUNTER,
    DOUBLE,
    FLOAT,
    INT,
    SHORT,
    UNSIGNED_SHORT,
    CountedArray,
    InPlace,
    NeverNull,
    Pointer,
    String,
    enumeration,
)
from templfit.formats.rootoutput.values import Graph, Histogram

_UNSET = -1111  # as an end of the drawn range
_CLIPS_TO_FRAME = 1 << 10  # a bit of TObject, which a new graph has
_BLACK = 1
_HOLLOW = 1000

_AXIS_STYLE = RootClass(
    "TAttAxis",
    4,
    fNdivisions=INT(510),
    fAxisColor=SHORT(_BLACK),
    fLabelColor=SHORT(_BLACK),
    fLabelFont=SHORT(42),
    fLabelOffset=FLOAT(0.005),
    fLabelSize=FLOAT(0.035),
    fTickLength=FLOAT(0.03),
    fTitleOffset=FLOAT(1),
    fTitleSize=FLOAT(0.035),
    fTitleColor=SHORT(_BLACK),
    fTitleFont=SHORT(42),
)
_AXIS = RootClass(
    "TAxis",
    10,
    NAMED,
    _AXIS_STYLE,
    fNbins=INT(1),
    fXmin=DOUBLE(),
    fXmax=DOUBLE(1),
    fXbins=InPlace(DOUBLE_ARRAY),
    fFirst=INT(),
    fLast=INT(),
    fBits2=UNSIGNED_SHORT(),
    fTimeDisplay=BOOL(),
    fTimeFormat=String(),
    fLabels=Pointer("THashList"),
    fModLabs=Pointer("TList"),
)
_TH1 = RootClass(
    "TH1",
    8,
    NAMED,
    LINE,
    FILL,
    MARKER,
    fNcells=INT(),
    fXaxis=InPlace(_AXIS),
    fYaxis=InPlace(_AXIS),
    fZaxis=InPlace(_AXIS),
    fBarOffset=SHORT(),
    fBarWidth=SHORT(1000),
    fEntries=DOUBLE(),
    fTsumw=DOUBLE(),
    fTsumw2=DOUBLE(),
    fTsumwx=DOUBLE(),
    fTsumwx2=DOUBLE(),
    fMaximum=DOUBLE(_UNSET),
    fMinimum=DOUBLE(_UNSET),
    fNormFactor=DOUBLE(),
    fContour=InPlace(DOUBLE_ARRAY),
    fSumw2=InPlace(DOUBLE_ARRAY),
    fOption=String(),
    fFunctions=NeverNull(LIST),
    fBufferSize=COUNTER(),
    fBuffer=CountedArray(DOUBLE, "fBufferSize"),
    fBinStatErrOpt=enumeration("TH1::EBinErrorOpt"),
    fStatOverflows=enumeration("TH1::EStatOverflows", 2),  # as the session has it
)
_TH2 = RootClass("TH2", 5, _TH1, fScalefactor=DOUBLE(1), fTsumwy=DOUBLE(), fTsumwy2=DOUBLE(), fTsumwxy=DOUBLE())
_TH3 = RootClass(
    "TH3",
    6,
    _TH1,
    RootClass("TAtt3D", 1),
    fTsumwy=DOUBLE(),
    fTsumwy2=DOUBLE(),
    fTsumwxy=DOUBLE(),
    fTsumwz=DOUBLE(),
    fTsumwz2=DOUBLE(),
    fTsumwxz=DOUBLE(),
    fTsumwyz=DOUBLE(),
)
_VERSIONS = {_TH1: 3, _TH2: 4, _TH3: 4}  # of the classes that add the contents to these
_SINGLE = [RootClass(f"{base.name}F", version, base, FLOAT_ARRAY) for base, version in _VERSIONS.items()]
_DOUBLE = [RootClass(f"{base.name}D", version, base, DOUBLE_ARRAY) for base, version in _VERSIONS.items()]
_AXIS_NAMES = {"fXaxis": "xaxis", "fYaxis": "yaxis", "fZaxis": "zaxis"}

_OF_POINTS = CountedArray(DOUBLE, "fNpoints")
_GRAPH = RootClass(
    "TGraph",
    4,
    NAMED,
    LINE,
    FILL,
    MARKER,
    fNpoints=COUNTER(),
    fX=_OF_POINTS,
    fY=_OF_POINTS,
    fFunctions=Pointer("TList"),
    fHistogram=Pointer("TH1F"),
    fMinimum=DOUBLE(_UNSET),
    fMaximum=DOUBLE(_UNSET),
)
_GRAPH_WITH_ERRORS = RootClass(
    "TGraphAsymmErrors", 3, _GRAPH, fEXlow=_OF_POINTS, fEXhigh=_OF_POINTS, fEYlow=_OF_POINTS, fEYhigh=_OF_POINTS
)


def histogram_object(name: str, histogram: Histogram) -> Instance:
    """With entries but no sums of weights, ROOT works out means and widths from the bins."""
    values = histogram.values
    variances = np.zeros(values.shape) if histogram.variances is None else histogram.variances
    axes = {member: _AXIS(fName=axis_name) for member, axis_name in _AXIS_NAMES.items()}
    for member, edges in zip(_AXIS_NAMES, histogram.edges, strict=False):
        axes[member] = _axis(_AXIS_NAMES[member], edges, histogram.labels)
    cells = _cells(values)
    root_class = (_SINGLE if histogram.single_precision else _DOUBLE)[values.ndim - 1]
    return root_class(
        fName=name,
        fTitle=histogram.title,
        fNcells=len(cells),
        fEntries=values.size,
        fSumw2=double_array(_cells(variances)),
        fN=len(cells),
        fArray=cells,
        **axes,
    )


def _cells(values: Array) -> Array:
    """With empty under- and overflow. The first axis runs fastest."""
    cells = np.zeros([length + 2 for length in values.shape], order="F")
    cells[(slice(1, -1),) * values.ndim] = values
    return cells.ravel(order="F")


def _axis(name: str, edges: Array, labels: Sequence[str]) -> Instance:
    widths = edges[1:] - edges[:-1]
    is_numbered = edges[0] == 0 and (widths == 1).all()  # Other even edges, ROOT might round in its own way.
    texts = [TEXT(fUniqueID=number, fString=label) for number, label in enumerate(labels, 1)]
    return _AXIS(
        fName=name,
        fNbins=len(widths),
        fXmin=edges[0],
        fXmax=edges[-1],
        fXbins=DOUBLE_ARRAY() if is_numbered else double_array(edges),
        fLabels=HASH_LIST(items=texts) if texts else None,
    )


def graph_object(name: str, graph: Graph) -> Instance:
    return _GRAPH_WITH_ERRORS(
        fBits=NOT_DELETED | _CLIPS_TO_FRAME,
        fName=name,
        fTitle=graph.title,
        fLineColor=_BLACK,
        fFillStyle=_HOLLOW,
        fNpoints=len(graph.x),
        fX=graph.x,
        fY=graph.y,
        fFunctions=LIST(),
        fEXlow=graph.x_errors,
        fEXhigh=graph.x_errors,
        fEYlow=graph.y_low,
        fEYhigh=graph.y_high,
    )
