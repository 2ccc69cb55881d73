"""Walking a graph without recursion, since a chain of functions can be thousands of nodes long."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import TypeVar

Item = TypeVar("Item")


def inputs_first(roots: Iterable[Item], inputs_of: Callable[[Item], Iterable[Item]]) -> list[Item]:
    """Each node behind the roots once, after all of its inputs."""
    ordered = []
    seen = set()
    for root in roots:
        if root in seen:
            continue
        seen.add(root)
        path = [(root, iter(inputs_of(root)))]
        while path:
            node, waiting = path[-1]
            following = next((item for item in waiting if item not in seen), None)
            if following is None:
                ordered.append(node)
                path.pop()
            else:
                seen.add(following)
                path.append((following, iter(inputs_of(following))))
    return ordered


def used_twice(roots: Iterable[Item], inputs_of: Callable[[Item], Iterable[Item]]) -> frozenset[Item]:
    """The nodes that have more than one use, as a root or as an input."""
    uses = Counter(roots)
    for node in inputs_first(list(uses), inputs_of):
        uses.update(inputs_of(node))
    return frozenset(node for node, count in uses.items() if count > 1)
