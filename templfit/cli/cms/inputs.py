"""The input of `combine`: a datacard, one of our workspaces, or a RooWorkspace."""

import shlex
from dataclasses import replace

from templfit.base.errors import InputError, located
from templfit.base.files import read_bytes
from templfit.cli.cms.arguments import CommandLine
from templfit.cli.cms.names import starting_values
from templfit.cli.cms.options import OBSERVED_DATA, Common
from templfit.formats.combine_defaults import usual_switch
from templfit.formats.packed_workspace import PackedWorkspace, Snapshot, unpack


def open_input(options: Common) -> PackedWorkspace:
    path = options.datacard
    if path is None:
        raise InputError("give a datacard or a workspace")
    packed = _from_root(path, options) if path.endswith(".root") else _from_card(path, options)
    if not packed.workspace.pois and not options.new_pois:
        raise InputError(f"{path}: the model has no parameter of interest; name one with --redefineSignalPOIs")
    return packed


def _from_card(path: str, options: Common) -> PackedWorkspace:
    from templfit.cli.cms.text2workspace import Conversion

    _refuse_dataset(path, options)
    with located("--text2workspace"):
        line = CommandLine(shell_words(options.conversion), Conversion)
        if line.others:
            raise InputError(f"{line.others[0]!r} belongs to no flag")
    conversion = line.options(Conversion)
    mass = options.mass if conversion.mass is None else conversion.mass
    return replace(conversion, mass=mass, keywords=options.keywords + conversion.keywords).convert(path)


def shell_words(text: str) -> list[str]:
    try:
        return shlex.split(text)
    except ValueError as error:
        raise InputError(f"{text!r}: {str(error).lower()}") from None


def _from_root(path: str, options: Common) -> PackedWorkspace:
    packed = unpack(read_bytes(path), path, options.workspace_name)
    if packed is None:
        return _from_rooworkspace(path, options)
    _refuse_dataset(path, options)
    return packed


def _from_rooworkspace(path: str, options: Common) -> PackedWorkspace:
    from templfit.workspace.loading import load

    keeps_mass = options.snapshot is not None and not options.overrides_snapshot_mass
    workspace = load(
        path,
        workspace=options.workspace_name,
        measurement=options.config_name,
        dataset=OBSERVED_DATA if names_saved_toy(options.dataset) else options.dataset,
        snapshot=options.snapshot,
        mass=None if keeps_mass else options.mass,
    )
    snapshots = {options.snapshot: Snapshot.of(workspace, starting_values(workspace))} if options.snapshot else {}
    switches = {channel.name: usual_switch(channel.name) for channel in workspace.all_channels}
    return PackedWorkspace(workspace, snapshots, switches)


def names_saved_toy(dataset: str) -> bool:
    return ":toys/toy_" in dataset


def _refuse_dataset(path: str, options: Common) -> None:
    if options.dataset != OBSERVED_DATA and not names_saved_toy(options.dataset):
        raise InputError(f"{path}: --dataset takes only {OBSERVED_DATA} or FILE:toys/toy_N, but for a RooWorkspace")
