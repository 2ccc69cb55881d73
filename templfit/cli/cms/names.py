"""Which parameters the words of a flag stand for."""

from collections.abc import Collection, Iterable

from templfit.base.errors import announce, suggest
from templfit.base.patterns import is_regex, matches
from templfit.model.declared_model import DeclaredModel

MC_STATS = "autoMCStats"  # the group of those parameters, which no card lists


def constrained(workspace: DeclaredModel) -> list[str]:
    """Combine's nuisances: those with a constraint or a flat prior, in the order of the card."""
    sets = workspace.declared.sets
    ordered = dict.fromkeys([*(setting.name for setting in workspace.parameter_settings), *sets])
    chosen = (sets[name] for name in ordered if name in sets)
    return [label for item in chosen if item.constraint != "none" or item.flat_prior for label in item.labels]


def groups_of(workspace: DeclaredModel) -> dict[str, list[str]]:
    declared = workspace.declared
    groups = {
        group: [label for name in members for label in declared.sets[name].labels]
        for group, members in workspace.groups.items()
    }
    if plans := declared.bin_errors.values():
        groups.setdefault(MC_STATS, [item.name for plan in plans for item in plan.parameters])
    return groups


def expand(
    words: Iterable[str], known: Collection[str], flag: str, searched: Collection[str] | None = None
) -> list[str]:
    """rgx{} looks among ``searched``, and var{} among all. As in Combine, what matches nothing gives a warning."""
    found = []
    for word in words:
        if is_regex(word):
            chosen = matches(word, known if searched is None else searched)
        elif word.startswith("var{") and word.endswith("}"):
            chosen = matches(word.replace("var", "rgx", 1), known)
        else:
            chosen = [word] if word in known else []
        if not chosen:
            announce([f"{flag}: nothing matches {word!r}{suggest(word, known)}"])
        found += chosen
    return list(dict.fromkeys(found))


def starting_values(workspace: DeclaredModel) -> dict[str, float]:
    return {label: float(item.inits[index]) for label, (item, index) in workspace.declared.components.items()}
