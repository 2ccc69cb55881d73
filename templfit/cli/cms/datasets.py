"""The data that a method is run on: the observed ones, Asimov data or toys."""

from collections.abc import Sequence
from typing import NamedTuple

import templfit
from templfit.base import jsontext
from templfit.base.errors import InputError
from templfit.base.files import read_bytes
from templfit.cli.cms.inputs import names_saved_toy
from templfit.cli.cms.names import starting_values
from templfit.cli.cms.options import ASIMOV, Common
from templfit.cli.cms.state import SIGNAL
from templfit.edit.configure import Changes, with_changes, without_signal
from templfit.formats.packed_workspace import MASS, PackedWorkspace
from templfit.formats.rootoutput.read import read_texts
from templfit.formats.rootoutput.values import Contents, Text
from templfit.likelihood.data import Data
from templfit.likelihood.model import Model
from templfit.workspace.workspace import Workspace

TOYS_FOLDER = "toys"
_SAVED_ASIMOV = "toy_asimov"
_SAVED_TOYS = "toys"


class DataSet(NamedTuple):
    number: int  # Combine's iToy: 0 for the observed data, -1 for Asimov data, and from 1 for toys
    data: Data


def with_frequentist_fit(workspace: Workspace, options: Common) -> Workspace:
    """Frequentist toys are drawn around the fit to the observed data, with the POIs at their generating values."""
    draws_counts_alone = options.without_systematics and options.toys != ASIMOV
    if (
        not options.toys
        or not options.is_frequentist
        or options.bypasses_fit
        or options.toys_file
        or draws_counts_alone
    ):
        return workspace
    model = _at_generating_mass(workspace, options).model()
    values = templfit.fit(model, data=_real_data(model, options), fixed=model.pois).as_start()
    if options.expected_mass is not None:
        values.pop(MASS, None)
    return with_changes(workspace, Changes(values=values))


def _at_generating_mass(workspace: Workspace, options: Common) -> Workspace:
    mass = options.expected_mass
    return workspace if mass is None else with_changes(workspace, Changes(values={MASS: mass}))


def data_sets(model: Model, original: PackedWorkspace, options: Common) -> list[DataSet]:
    if not options.toys:
        return [DataSet(0, _real_data(model, options))]
    if options.toys_file:
        sets = _read(options.toys_file, options.toys, model, options.is_frequentist)
    else:
        sets = [model.data(data) for data in _generate(_generating_model(model, original, options), options)]
    if options.toys == ASIMOV:
        return [DataSet(ASIMOV, sets[0])]
    if options.picked_toy > options.toys:
        raise InputError(f"--pickToy {options.picked_toy} is not among the {options.toys} toys")
    return [DataSet(number, data) for number, data in enumerate(sets, 1) if options.picked_toy in (0, number)]


def _real_data(model: Model, options: Common) -> Data:
    if not names_saved_toy(options.dataset):
        return model.observed
    path, _, number = options.dataset.rpartition(":toys/toy_")
    if number != "asimov" and not (number.isdecimal() and int(number)):
        raise InputError(f"--dataset: a toy is toy_asimov or toy_1, toy_2 and so on, not toy_{number}")
    return _read(path, ASIMOV if number == "asimov" else int(number), model, with_auxiliary=False)[-1]


def _generating_model(model: Model, original: PackedWorkspace, options: Common) -> Model:
    """Unless a value is given, Combine generates from a model that lacks the signal processes."""
    if options.expected_mass is not None:
        model = _at_generating_mass(Workspace.of(model.workspace), options).model()
    has_values = options.expected_signal is not None or options.new_values
    has_background_model = original.has_background_model and not options.without_background_model
    if has_values or not has_background_model or (options.is_frequentist and options.toys == ASIMOV):
        return model
    workspace = Workspace.of(model.workspace)
    pois = original.workspace.pois
    if pois == (SIGNAL,) and starting_values(workspace).get(SIGNAL) == 0:
        return model
    if workspace.unbinned_channels or not any(sample.signal for item in workspace.channels for sample in item.samples):
        return with_changes(workspace, Changes(dict.fromkeys(pois, 0.0), dict.fromkeys(pois, True))).model()
    return without_signal(workspace).model()


def _generate(model: Model, options: Common) -> list[Data]:
    if options.toys == ASIMOV:
        return [templfit.asimov(model, auxiliary=options.is_frequentist)]
    ensemble = "frequentist" if options.is_frequentist or options.without_systematics else "hybrid"
    auxiliary = not options.without_systematics
    return templfit.generate(model, toys=options.toys, seed=options.seed, ensemble=ensemble, auxiliary=auxiliary)


def _read(path: str, toys: int, model: Model, with_auxiliary: bool) -> list[Data]:
    from templfit.infer.saved_data import data_from

    texts = read_texts(read_bytes(path), path, TOYS_FOLDER)
    text = texts.get(_SAVED_ASIMOV if toys == ASIMOV else _SAVED_TOYS)
    if text is None:
        wanted = "Asimov data" if toys == ASIMOV else "toys"
        raise InputError(f"{path}: it has no {wanted} from templfit's --saveToys; those of Combine itself are not read")
    sets = data_from(text, path, model, with_auxiliary)
    if len(sets) < toys:
        raise InputError(f"{path}: it has {len(sets)} toys, and not {toys}")
    return sets[: abs(toys)]


def saved(sets: Sequence[DataSet]) -> Contents:
    from templfit.infer.saved_data import data_document

    text = jsontext.compact(data_document([item.data for item in sets])).decode()
    return {f"{TOYS_FOLDER}/{_SAVED_ASIMOV if sets[0].number == ASIMOV else _SAVED_TOYS}": Text(text)}
