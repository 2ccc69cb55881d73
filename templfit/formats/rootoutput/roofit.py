"""Variables, sets of them and fit results as RooFit's objects."""

from collections.abc import Sequence

import numpy as np

from templfit.base.arrays import Array
from templfit.formats.rootoutput.basics import NAMED, OBJECT
from templfit.formats.rootoutput.encoding import Framing, Instance, RootClass
from templfit.formats.rootoutput.kinds import (
    BOOL,
    BYTE,
    COUNTER,
    DOUBLE,
    INT,
    UNSIGNED,
    UNSIGNED_LONG,
    UNSIGNED_SHORT,
    Container,
    CountedArray,
    FixedArray,
    InPlace,
    Items,
    Pairs,
    Pointer,
    StandardString,
    String,
    enumeration,
)
from templfit.formats.rootoutput.values import ArgSet, FitResult, Variable

_BINS = 100  # RooFit's default
_NO_ASYMMETRIC_ERRORS = (1.0, -1.0)  # Their signs are the wrong way round.
_CONVERGED = 0  # MINUIT's status

_PRINTABLE = RootClass("RooPrintable", 1)
_NODES = Container("vector<RooAbsArg*>", Pointer("RooAbsArg"))
_LINKS = RootClass(
    "RooSTLRefCountList<RooAbsArg>", 1, _storage=_NODES, _refCount=Container("vector<unsigned long>", UNSIGNED_LONG())
)
_REFERENCES = RootClass(
    "TRefArray", 1, OBJECT, described=False, fName=String(), count=INT(), fLowerBound=INT(), process=UNSIGNED_SHORT()
)
_TWO_TEXTS = RootClass("pair<string,string>", 1, first=StandardString(), second=StandardString())
_NODE = RootClass(
    "RooAbsArg",
    7,
    NAMED,
    _PRINTABLE,
    _serverList=InPlace(_LINKS),
    _clientList=InPlace(_LINKS),
    _clientListShape=InPlace(_LINKS),
    _clientListValue=InPlace(_LINKS),
    _proxyList=InPlace(RootClass("RooRefArray", 1, _REFERENCES, described=False)),
    _cacheList=Container("deque<RooAbsCache*>", Pointer("RooAbsCache")),
    _boolAttrib=Container("set<string>", StandardString()),
    _stringAttrib=Pairs("map<string,string>", _TWO_TEXTS),
    _valueDirty=BOOL(True),
    _shapeDirty=BOOL(True),
    _operMode=enumeration("RooAbsArg::OperMode"),
    _fast=BOOL(True),
    _eocache=Pointer("RooExpensiveObjectCache"),
)
_REAL = RootClass(
    "RooAbsReal",
    2,
    _NODE,
    _plotMin=DOUBLE(),
    _plotMax=DOUBLE(),
    _plotBins=INT(_BINS),
    _value=DOUBLE(),
    _unit=String(),
    _label=String(),
    _forceNumInt=BOOL(),
    _specIntegratorConfig=Pointer("RooNumIntConfig"),
)
_BINNING = RootClass(
    "RooUniformBinning",
    1,
    RootClass("RooAbsBinning", 2, NAMED, _PRINTABLE),
    _xlo=DOUBLE(),
    _xhi=DOUBLE(),
    _nbins=INT(_BINS),
    _binw=DOUBLE(),
)

# With an identifier of zeros, a variable shares no named ranges with others.
_IDENTIFIER = RootClass(
    "TUUID",
    1,
    fTimeLow=UNSIGNED(),
    fTimeMid=UNSIGNED_SHORT(),
    fTimeHiAndVersion=UNSIGNED_SHORT(),
    fClockSeqHiAndReserved=BYTE(),
    fClockSeqLow=BYTE(),
    fNode=FixedArray(BYTE, 6),
)
_LINKED_LIST = RootClass(
    "RooLinkedList",
    3,
    OBJECT,
    framing=Framing.VERSION,
    described=False,
    items=Items(Pointer("TObject")),
    _name=String(),
)
_SHARED = RootClass(
    "RooRealVarSharedProperties",
    1,
    RootClass("RooSharedProperties", 1, OBJECT, _uuid=InPlace(_IDENTIFIER)),
    _altBinning=InPlace(_LINKED_LIST),
)
_VARIABLE = RootClass(
    "RooRealVar",
    6,
    RootClass("RooAbsRealLValue", 1, _REAL, RootClass("RooAbsLValue", 1)),
    described=False,
    _error=DOUBLE(),
    _asymErrLo=DOUBLE(),
    _asymErrHi=DOUBLE(),
    _binning=Pointer("RooAbsBinning"),
    _sharedProp=InPlace(_SHARED),
)

_COLLECTION = RootClass(
    "RooAbsCollection", 3, OBJECT, _PRINTABLE, _list=_NODES, _ownCont=BOOL(True), _name=String(), _allRRV=BOOL(True)
)
_SET = RootClass("RooArgSet", 1, _COLLECTION)
_LIST = RootClass("RooArgList", 1, _COLLECTION)

_MATRIX = RootClass(
    "TMatrixTBase<double>",
    5,
    OBJECT,
    fNrows=INT(),
    fNcols=INT(),
    fRowLwb=INT(),
    fColLwb=INT(),
    fNelems=INT(),
    fNrowIndex=INT(),
    fTol=DOUBLE(float(np.finfo(float).eps)),
)
_SYMMETRIC_MATRIX = RootClass(
    "TMatrixTSym<double>",
    2,
    _MATRIX,
    framing=Framing.NONE,
    described=False,
    upper_triangle=CountedArray(DOUBLE, "fNelems", bare=True),
)
_VECTOR = RootClass(
    "TVectorT<double>", 4, OBJECT, fNrows=COUNTER(), fRowLwb=INT(), fElements=CountedArray(DOUBLE, "fNrows")
)
_STEP = RootClass("pair<string,int>", 1, first=StandardString(), second=INT())
_FIT_RESULT = RootClass(
    "RooFitResult",
    5,
    NAMED,
    _PRINTABLE,
    RootClass("RooDirItem", 1),
    _status=INT(_CONVERGED),
    _covQual=INT(),
    _numBadNLL=INT(),
    _minNLL=DOUBLE(),
    _edm=DOUBLE(),
    _constPars=Pointer("RooArgList"),
    _initPars=Pointer("RooArgList"),
    _finalPars=Pointer("RooArgList"),
    _CM=Pointer(_SYMMETRIC_MATRIX.name),
    _VM=Pointer(_SYMMETRIC_MATRIX.name),
    _GC=Pointer(_VECTOR.name),
    _statusHistory=Pairs("vector<pair<string,int> >", _STEP),
)


def set_object(name: str, items: ArgSet) -> Instance:
    return _SET(_name=name, _list=[_variable(variable) for variable in items.variables])


def fit_object(name: str, fit: FitResult) -> Instance:
    correlation = fit.correlation
    return _FIT_RESULT(
        fName=name,
        _covQual=fit.covariance_quality,
        _minNLL=fit.min_nll,
        _edm=fit.edm,
        _constPars=_list(fit.constants),
        _initPars=_list(fit.initial),
        _finalPars=_list(fit.final),
        _CM=_symmetric_matrix(correlation),
        _VM=_symmetric_matrix(fit.covariance),
        _GC=_VECTOR(fNrows=len(correlation), fElements=_global_correlations(correlation)),
        _statusHistory=[("MINIMIZE", _CONVERGED), ("HESSE", _CONVERGED)],
    )


def _list(variables: Sequence[Variable]) -> Instance:
    return _LIST(_list=[_variable(variable) for variable in variables])


def _variable(variable: Variable) -> Instance:
    below, above = variable.asymmetric_errors or _NO_ASYMMETRIC_ERRORS
    return _VARIABLE(
        fName=variable.name,
        fTitle=variable.name,
        _boolAttrib=["Constant"] if variable.is_constant else [],
        _value=variable.value,
        _error=variable.error,
        _asymErrLo=below,
        _asymErrHi=above,
        _binning=_BINNING(_xlo=variable.low, _xhi=variable.high, _binw=(variable.high - variable.low) / _BINS),
    )


def _symmetric_matrix(matrix: Array) -> Instance:
    size = len(matrix)
    return _SYMMETRIC_MATRIX(fNrows=size, fNcols=size, fNelems=size**2, upper_triangle=matrix[np.triu_indices(size)])


def _global_correlations(correlation: Array) -> Array:
    """Of each parameter, the largest with any linear combination of the others. As in MINUIT, 0 if there is none."""
    try:
        inverse_diagonal = np.linalg.inv(correlation).diagonal()
    except np.linalg.LinAlgError:
        return np.zeros(len(correlation))
    coefficients: Array = np.sqrt(1 - 1 / np.fmax(inverse_diagonal, 1))
    return coefficients
