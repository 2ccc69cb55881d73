"""Finding parameters of different inputs that were probably meant to be one."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations

_MOST_LETTERS = 100  # that are compared; the work grows with the square of a name's length
_SHORT_NAME = 5  # Up to this length, one letter makes a real difference.
_MOST_ALIKE = 5  # More names that are alike are a naming scheme, and no slip.


def near_misses(owners: Mapping[str, Sequence[int]]) -> list[tuple[str, str]]:
    """Names that no input has together, and that differ only in case, punctuation, a prefix alpha, or one letter.

    ``owners`` has the positions of the inputs with each name.
    """
    alike: defaultdict[tuple[str, tuple[str, ...]], set[str]] = defaultdict(set)
    for name in owners:
        numbers = tuple(re.findall(r"\d+", name))
        for spelling in _spellings(name):
            alike[spelling, numbers].add(name)
    pairs = {pair for names in alike.values() if len(names) <= _MOST_ALIKE for pair in combinations(sorted(names), 2)}
    return [(first, second) for first, second in sorted(pairs) if set(owners[first]).isdisjoint(owners[second])]


def _spellings(name: str) -> Iterator[str]:
    """Its letters and digits, and the same with any one letter left out."""
    plain = re.sub(r"^alpha|[^a-z0-9]", "", name.lower())[:_MOST_LETTERS]
    yield plain
    if len(plain) > _SHORT_NAME:
        for position, character in enumerate(plain):
            if character.isalpha():
                yield plain[:position] + plain[position + 1 :]
