"""Whether a node depends on certain variables, without a walk over all that lies behind it."""

from collections.abc import Callable

from templfit.formats.roofit.stored.nodes import Category, Constant, Node, Variable


class Dependence:
    """``is_sought`` tells the variables and categories in question."""

    def __init__(self, is_sought: Callable[[Node], bool]) -> None:
        self._is_sought = is_sought
        self._independent: set[Node] = set()

    def __call__(self, node: Node) -> bool:
        seen = {node}
        waiting = [node]
        while waiting:
            current = waiting.pop()
            if isinstance(current, Variable | Category):
                if self._is_sought(current):
                    return True
            elif not isinstance(current, Constant) and current not in self._independent:
                following = [server for server in current.servers if server not in seen]
                seen.update(following)
                waiting += following
        self._independent |= seen
        return False
