"""The names of samples and modifiers, as far as those of the nodes tell them."""

import re
from collections.abc import Container, Iterable

_SAMPLE = re.compile(r"(?:L_x_)?(.+?)_(?:overallSyst_x_.*|shapes(?!.*_shapes).*)")
_GAMMA = re.compile(r"(.*?)gamma_(.+)_bin(?:_\d+)+(.*)")
_STAT = "stat_"


def sample_name(function: str, channels: Iterable[str], taken: Container[str]) -> str:
    """``channels`` are the names that its channel may have had when it was built."""
    match = _SAMPLE.fullmatch(function)
    name = match[1] if match else function
    for channel in channels:
        shortened = name.removeprefix(f"model_{channel}_")  # as ROOT imports HS3
        if shortened == name:
            shortened = name.removesuffix(f"_{channel}")
        if shortened and shortened != name:
            name = shortened
            break
    while name in taken:
        name += "_"
    return name


def gamma_set_name(first_parameter: str) -> str | None:
    """What a tool has added before or after ROOT's name stays, since it keeps sets apart."""
    match = _GAMMA.fullmatch(first_parameter)
    if match is None:
        return None
    before, stem, after = match.groups()
    return f"{before}staterror_{stem.removeprefix(_STAT)}{after}" if stem.startswith(_STAT) else before + stem + after


def is_staterror(first_parameter: str) -> bool:
    match = _GAMMA.fullmatch(first_parameter)
    return match is not None and match[2].startswith(_STAT)
