"""combine: one method on one model."""

import os
from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module

from templfit.base.errors import InputError, choose
from templfit.cli.cms.arguments import CommandLine, usage, wants_help
from templfit.cli.cms.inputs import open_input
from templfit.cli.cms.job import Job, Method
from templfit.cli.cms.options import DEFAULT_METHOD, RANDOM_SEED, Common
from templfit.cli.outputs import write_out

# The module that has the class of each name. Only that one is imported.
_METHODS = {
    "AsymptoticLimits": "asymptotic",
    "Significance": "significance",
    "MultiDimFit": "multidim",
    "FitDiagnostics": "diagnostics",
    "GoodnessOfFit": "goodness",
    "HybridNew": "hybrid",
    "ChannelCompatibilityCheck": "compatibility",
    "GenerateOnly": "generate",
    "MarkovChainMC": "bayesian",
    "BayesianSimple": "bayesian",
}


def method_name(words: Sequence[str]) -> str:
    """It decides which other flags there are."""
    for word, following in zip(words, [*words[1:], ""], strict=True):
        flag, equals, value = word.partition("=")
        if word.startswith("-M"):
            return word[2:] or following
        if flag.startswith("--me") and "--method".startswith(flag):
            return value if equals else following
    return DEFAULT_METHOD


def _method_class(words: Sequence[str]) -> type[Method]:
    name = choose("or unsupported method", method_name(words), _METHODS)
    kind: type[Method] = getattr(import_module(f"templfit.cli.cms.methods.{_METHODS[name]}"), name)
    return kind


def parse(words: Sequence[str]) -> tuple[Common, Method]:
    kind = _method_class(words)
    line = CommandLine(words, Common, kind)
    options = line.options(Common)
    inputs = [*line.others, *([options.datacard] if options.datacard else [])]
    if len(inputs) != 1:
        raise InputError(f"combine takes one datacard or workspace, and was given {inputs or 'none'}")
    seed = int.from_bytes(os.urandom(4)) // 2 if options.seed == RANDOM_SEED else options.seed
    return replace(options, datacard=inputs[0], seed=seed), line.options(kind)


def main(words: Sequence[str]) -> int:
    if wants_help(words):
        heading = f"Usage: combine INPUT [FLAGS]\nMethods: {', '.join(_METHODS)}\nFlags of -M {method_name(words)}:"
        write_out(usage(heading, _method_class(words), Common))
        return 0
    options, method = parse(words)
    job = Job(open_input(options), options, method)
    method.run(job)
    job.save()
    return 0
