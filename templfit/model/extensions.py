"""What a workspace uses beyond pyhf's format."""

from collections.abc import Iterator

from templfit.base.jsontext import Document

PYHF_VERSION, TEMPLFIT_VERSION = "1.0.0", "templfit-1"

_PYHF_TYPES = ("normfactor", "shapefactor", "normsys", "histosys", "staterror", "shapesys", "lumi")
_PYHF_SETTINGS = {"name", "inits", "bounds", "auxdata", "sigmas", "factors", "fixed"}


def extensions(document: Document) -> Iterator[tuple[str, str]]:
    """Pairs of a key or feature that pyhf does not have, and its place."""

    def extra(item: Document, known: set[str], place: str) -> Iterator[tuple[str, str]]:
        return ((key, place) for key in item if key not in known)

    types: dict[str, str] = {}
    yield from extra(document, {"channels", "observations", "measurements", "version"}, "the workspace")
    for channel in document["channels"]:
        yield from extra(channel, {"name", "samples"}, f"channel {channel['name']!r}")
        for sample in channel["samples"]:
            place = f"channel {channel['name']!r}, sample {sample['name']!r}"
            yield from extra(sample, {"name", "data", "modifiers"}, place)
            for modifier in sample["modifiers"]:
                types[modifier["name"]] = modifier["type"]
                if modifier["type"] not in _PYHF_TYPES:
                    yield modifier["type"], f"{place}, modifier {modifier['name']!r}"
                elif len(modifier) > 3:
                    yield from extra(modifier, {"name", "type", "data"}, f"{place}, modifier {modifier['name']!r}")
    for observation in document["observations"]:
        yield from extra(observation, {"name", "data"}, f"observation {observation['name']!r}")
    for measurement in document["measurements"]:
        config, place = measurement["config"], f"measurement {measurement['name']!r}"
        yield from extra(config, {"poi", "parameters"}, place)
        if isinstance(config["poi"], list):
            yield "several POIs", place
        for setting in config["parameters"]:
            place = f"parameter {setting['name']!r}"
            yield from extra(setting, _PYHF_SETTINGS, place)
            if any(None in pair for pair in setting.get("bounds", ())):
                yield "open bounds", place
            if isinstance(setting.get("fixed"), list):
                yield "fixed by bin", place
            if "sigmas" in setting and types.get(setting["name"], "lumi") not in ("lumi", "staterror"):
                yield "sigmas", place


def version_of(document: Document) -> str:
    return TEMPLFIT_VERSION if next(extensions(document), None) else PYHF_VERSION
