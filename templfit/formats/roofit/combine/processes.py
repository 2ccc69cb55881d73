"""The processes of a channel, and the names and roles that they had in the card."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

from templfit.formats.roofit.stored.nodes import Node
from templfit.formats.roofit.stored.workspace import StoredWorkspace

YIELD_PREFIX = "n_exp_"  # of the nodes that text2workspace makes for the yield of a process
WITHOUT_SIGNAL = "_bonly"  # ends the names of the nodes of model_b


@dataclass(frozen=True)
class StoredProcess:
    name: str
    is_signal: bool
    coefficient: Node


def processes_of(
    workspace: StoredWorkspace, channel: str, coefficients: Sequence[Node], labelled: Sequence[Node] = ()
) -> list[StoredProcess]:
    """``labelled`` are nodes that may say what each is, if its coefficient does not."""
    processes: dict[str, StoredProcess] = {}
    for coefficient, other in itertools.zip_longest(coefficients, labelled[: len(coefficients)]):
        # Equal pdfs are one node, which has the labels of only one of its uses.
        labels = next((node for node in (coefficient, other) if node and "combine.process" in node.attributes), None)
        if labels:
            name = labels.attributes["combine.process"]
            is_signal = "combine.signal" in labels.flags
        else:
            name = coefficient.name.partition(f"bin{channel}_proc_")[2] or coefficient.name
            is_signal = _is_left_out_of_background(workspace, channel, coefficient)
        while not name or name in processes:
            name += "_"
        processes[name] = StoredProcess(name, is_signal, coefficient)
    return list(processes.values())


def _is_left_out_of_background(workspace: StoredWorkspace, channel: str, coefficient: Node) -> bool:
    """Counting cards and old versions of Combine label nothing."""
    stems = (f"{YIELD_PREFIX}bin{channel}", f"pdf_bin{channel}")
    for name in (f"{stem}{WITHOUT_SIGNAL}{suffix}" for suffix in ("_nuis", "") for stem in stems):
        if background := workspace.nodes.get(name):
            return coefficient not in background.servers
    return False
