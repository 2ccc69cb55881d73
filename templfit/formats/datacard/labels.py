"""The labels that rename the channels of an input, as in ``sr=card.txt``."""

import os
import re
from collections.abc import Collection

KEEPS_NAMES = "."


def split_label(argument: str) -> tuple[str, str]:
    """The label, which may be empty, and the file. The name of a file that exists may have a = too."""
    match = re.fullmatch(r"([^=/\\:]+)=(.+)", argument)
    return (match[1], match[2]) if match and not os.path.exists(argument) else ("", argument)


def labelled_channels(label: str, channels: Collection[str]) -> dict[str, str]:
    """The new name of each."""
    if label in ("", KEEPS_NAMES):
        return {name: name for name in channels}
    return {name: label if len(channels) == 1 else f"{label}_{name}" for name in channels}
