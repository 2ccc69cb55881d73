"""EDIT and SIMCLONE, written out as the plain statements that they stand for. The copies get RooFit's names."""

import itertools
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace

from templfit.base.errors import InputError, suggest
from templfit.formats.roofit.syntax import Call, Declaration, Item, Name, Pair, names_in, states_of
from templfit.model.pdfs.graph import inputs_first
from templfit.model.pdfs.node import require
from templfit.model.pdfs.pdf import Pdf

SPLIT = "$SplitParam"
SPLIT_FRACTION = "$SplitParamConstrained"
RESTRICT = "$Restrict"
MAX_STATES = 10_000

_NAME_IN_FORMULA = re.compile(r"(?<![\w.:@])[^\W\d][\w.]*(?![\w.]|\s*[(\[]|::)")


@dataclass(frozen=True)
class Known:
    """What the statements so far have declared, and the pdfs that come from Python."""

    definitions: Mapping[str, Declaration | Call]
    given: Mapping[str, object]

    def behind(self, root: str) -> list[str]:
        """The names that one depends on, each after its own, and then that name."""
        return inputs_first([root], lambda name: names_in(self.definitions[name]) if name in self.definitions else ())

    def states(self, category: str) -> list[str]:
        item = self.definitions.get(category)
        states = list(states_of(item.items)) if isinstance(item, Declaration) else []
        require(states, f"{category!r} is not a category")
        return states

    def require_replaceable(self, root: str, names: Mapping[str, object]) -> None:
        require(isinstance(self.definitions.get(root), Call), f"{root!r} is not a pdf or function of the statements")
        used = self.behind(root)[:-1]
        for name in names:
            for pdf in map(self.given.get, used):
                if isinstance(pdf, Pdf) and name in pdf.variables:
                    raise InputError(f"{name!r} cannot be replaced in the {pdf!r}, which comes from Python")
            require(name in used, f"{root!r} does not depend on {name!r}{suggest(name, used)}")

    def copies(self, root: str, changes: Mapping[str, Item], suffix: str, name: str) -> Iterator[Call]:
        """Of all that depends on a changed name, up to the root, whose copy is called ``name``."""
        changed = dict(changes)
        for old in self.behind(root):
            item = self.definitions.get(old)
            if isinstance(item, Call) and old not in changed and not changed.keys().isdisjoint(names_in(item)):
                new = name if old == root else f"{old}_{suffix}"
                yield replace(_with_changed_arguments(item, changed), name=new)
                changed[old] = Name(new)


def _name_of(item: Item) -> str | None:
    return item.name if isinstance(item, Name | Declaration | Call) else None


def _names(item: Item) -> list[str]:
    """Of one item or a list."""
    names = [_name_of(part) for part in (item if isinstance(item, list) else [item])]
    require(names and all(names), "a name or a list of names is expected")
    return list(map(str, names))


def _changed(item: Item, changes: Mapping[str, Item]) -> Item:
    if name := _name_of(item):
        return changes.get(name, Name(name))
    match item:
        case list():
            return [_changed(part, changes) for part in item]
        case Pair("=", label, right):
            return Pair("=", label, _changed(right, changes))
        case Pair(sign, left, right):
            return Pair(sign, _changed(left, changes), _changed(right, changes))
        case Call():
            return _with_changed_arguments(item, changes)
    return item


def _with_changed_arguments(call: Call, changes: Mapping[str, Item]) -> Call:
    """A formula then knows a changed argument by its position."""
    arguments = [_changed(part, changes) for part in call.arguments]
    if arguments and isinstance(text := arguments[0], str):
        listed = [part for item in call.arguments[1:] for part in (item if isinstance(item, list) else [item])]
        places = {name: f"@{k}" for k, name in enumerate(map(_name_of, listed)) if name in changes}
        arguments[0] = _NAME_IN_FORMULA.sub(lambda found: places.get(found[0], found[0]), text)
    return replace(call, arguments=arguments)


def _edit(call: Call, known: Known) -> Iterator[Declaration | Call]:
    original, *pairs = call.arguments
    (root,) = _names(original)
    changes: dict[str, Item] = {}
    for pair in pairs:
        if not isinstance(pair, Pair) or pair.sign != "=" or not isinstance(pair.left, Name):
            raise InputError("EDIT takes a name, and then pairs such as old=new")
        changes[pair.left.name] = _changed(pair.right, {})
    require(changes, "EDIT needs a pair such as old=new")
    known.require_replaceable(root, changes)
    yield from known.copies(root, changes, str(call.name), str(call.name))


@dataclass(frozen=True)
class _Split:
    """A parameter has a copy for each combination of the states of these categories."""

    categories: list[str]
    remainder: str | None = None  # the state whose copy is what the others leave of 1


def _label(states: tuple[str, ...]) -> str:
    return states[0] if len(states) == 1 else f"{{{';'.join(states)}}}"


def _splits(options: list[Item], known: Known) -> tuple[dict[str, _Split], dict[str, list[str]]]:
    """By parameter; and by category the states that get a pdf."""
    splits: dict[str, _Split] = {}
    restricted: dict[str, list[str]] = {}
    for option in options:
        match option:
            case Call(kind, _, [parameters, categories]) if kind == SPLIT:
                split = _Split(_names(categories))
            case Call(kind, _, [parameters, categories, remainder]) if kind == SPLIT_FRACTION:
                split = _Split(_names(categories), remainder if isinstance(remainder, str) else _names(remainder)[0])
            case Call(kind, _, [category, *states]) if kind == RESTRICT and states:
                restricted[_names(category)[0]] = [name for listed in states for name in _names(listed)]
                continue
            case _:
                raise InputError(
                    f"SIMCLONE takes {SPLIT}(parameters,categories), {SPLIT_FRACTION}(parameters,categories,state) "
                    f"and {RESTRICT}(category,states)"
                )
        for name in _names(parameters):
            require(name not in splits, f"{name!r} is split twice")
            splits[name] = split
    require(splits, f"SIMCLONE needs a {SPLIT}")
    states_by_category = {name: known.states(name) for split in splits.values() for name in split.categories}
    for name, chosen in restricted.items():
        require(name in states_by_category, f"{name!r} is restricted, but splits no parameter")
        for state in chosen:
            require(state in known.states(name), f"{name!r} has no state {state!r}{suggest(state, known.states(name))}")
    return splits, states_by_category | restricted


def _combinations(states: list[list[str]]) -> list[tuple[str, ...]]:
    combinations = list(itertools.islice(itertools.product(*states), MAX_STATES + 1))
    require(len(combinations) <= MAX_STATES, f"it has more states than the limit of {MAX_STATES:,}")
    return combinations


def _split_parameter(name: str, split: _Split, known: Known) -> Iterator[Declaration | Call]:
    """A copy that the statements have declared already stays as it is."""
    original = known.definitions[name]
    if not isinstance(original, Declaration) or states_of(original.items):
        raise InputError(f"{name!r} is not a variable, so it cannot be split")
    labels = [_label(states) for states in _combinations(list(map(known.states, split.categories)))]
    free = [f"{name}_{label}" for label in labels if label != split.remainder]
    if split.remainder is not None:
        require(split.remainder in labels, f"there is no state {split.remainder!r}{suggest(split.remainder, labels)}")
    yield from (Declaration(copy, original.items) for copy in free if copy not in known.definitions)
    if split.remainder is not None:
        text = " - ".join(["1", *(f"@{k}" for k in range(len(free)))])
        yield Call("expr", f"{name}_{split.remainder}", [text, *map(Name, free)])


def _simultaneous_clone(call: Call, known: Known) -> Iterator[Declaration | Call]:
    original, *options = call.arguments
    (root,) = _names(original)
    splits, states = _splits(options, known)
    known.require_replaceable(root, splits)
    for name, split in splits.items():
        yield from _split_parameter(name, split, known)
    pairs: list[Item] = []
    for combination in _combinations(list(states.values())):
        label = _label(combination)
        state_of = dict(zip(states, combination, strict=True))
        changes = {
            name: Name(f"{name}_{_label(tuple(state_of[category] for category in split.categories))}")
            for name, split in splits.items()
        }
        yield from known.copies(root, changes, label, f"{root}_{label}")
        pairs.append(Pair("=", Name(label), Name(f"{root}_{label}")))
    yield Call("SIMUL", call.name, [[Name(category) for category in states], *pairs])


EXPANSIONS: Mapping[str, Callable[[Call, Known], Iterator[Declaration | Call]]] = {
    "EDIT": _edit,
    "SIMCLONE": _simultaneous_clone,
}
