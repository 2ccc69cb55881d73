"""combineTool.py: impacts, collecting results, and series of `combine` jobs."""

from collections.abc import Sequence
from importlib import import_module

from templfit.cli.cms.arguments import CommandLine, usage, wants_help
from templfit.cli.cms.combine import method_name
from templfit.cli.cms.tool.placement import Tool
from templfit.cli.outputs import write_out

# The module that has the class of each name. Any other method is one of `combine`.
_METHODS = {"Impacts": "impacts", "CollectLimits": "collect", "CollectGoodnessOfFit": "collect", "T2W": "workspaces"}


def main(words: Sequence[str]) -> int:
    name = method_name(words)
    module, class_name = (_METHODS[name], name) if name in _METHODS else ("series", "Series")
    kind: type[Tool] = getattr(import_module(f"templfit.cli.cms.tool.{module}"), class_name)
    if wants_help(words):
        methods = f"Methods: {', '.join(_METHODS)}, and those of combine, which gets the flags that are not listed"
        write_out(usage(f"Usage: combineTool.py -M METHOD [FLAGS]\n{methods}\nFlags of -M {name}:", kind))
        return 0
    line = CommandLine(words, kind, passes_on=True)
    line.options(kind).run(line.others)
    return 0
