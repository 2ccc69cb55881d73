"""From values to a ROOT file. Importing uproot would take longer than most commands do, and it has no RooFit."""

from pathlib import Path

from templfit.base.errors import located, shorten
from templfit.formats.rootoutput.basics import TEXT
from templfit.formats.rootoutput.histograms import graph_object, histogram_object
from templfit.formats.rootoutput.records import OutputFile
from templfit.formats.rootoutput.roofit import fit_object, set_object
from templfit.formats.rootoutput.trees import tree_object
from templfit.formats.rootoutput.values import ArgSet, Contents, FitResult, Folder, Graph, Histogram, Text, Tree, Value


def write_root(path: Path, contents: Contents) -> None:
    """Writes straight to ``path``; ``base.files`` makes that atomic."""
    file = OutputFile()
    for name, value in contents.items():
        with located(repr(shorten(name))):
            _add(file, "/".join(filter(None, name.split("/"))), value)
    path.write_bytes(file.finished())


def _add(file: OutputFile, path: str, value: Value) -> None:
    _, _, name = path.rpartition("/")
    match value:
        case Folder():
            file.make_folder(path)
        case Text(text):
            file.add_object(path, TEXT(fString=text))
        case Tree():
            file.add_object(path, tree_object(name, value, file))
        case Histogram():
            file.add_object(path, histogram_object(name, value))
        case Graph():
            file.add_object(path, graph_object(name, value))
        case ArgSet():
            file.add_object(path, set_object(name, value))
        case FitResult():
            file.add_object(path, fit_object(name, value))
