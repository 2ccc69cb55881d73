"""Writes the tables of pdfs.md anew from the classes: ``python docs/pdf_tables.py``."""

import json
import re
from pathlib import Path

from templfit import unbinned as u
from templfit.model.pdfs.slots import Role, Slot
from templfit.model.pdfs.table import BUILT_IN

PAGE = Path(__file__).with_name("pdfs.md")
_TABLE = re.compile(r"(<!-- table of (\w+) -->\n\n)(?:\|.*\n)*")


def section_of(cls: type[u.Pdf]) -> str:
    if issubclass(cls, u.Decay):
        return "decays"
    return "shapes" if issubclass(cls, u.Shape) or cls.__name__.startswith("Multivariate") else "others"


def argument(slot: Slot) -> str:
    text = f"*`{slot.name}`*" if slot.role is Role.PLAIN else f"`{slot.name}`"
    if slot.is_required or slot.parameter.default is None:
        return text
    return f"{text} ({json.dumps(slot.parameter.default).removesuffix('.0')})"


def is_numerical(cls: type[u.Pdf]) -> bool:
    if issubclass(cls, u.Shape) and not issubclass(cls, u.Decay):
        return cls.area is u.Shape.area and cls.primitive is u.Shape.primitive
    return cls in (u.Formula, u.Function)


def row(cls: type[u.Pdf]) -> str:
    is_decay = issubclass(cls, u.Decay) and cls is not u.Decay
    inherited = {slot.name for slot in u.Decay.slots()} if is_decay else set()
    cells = [
        f"`{cls.__name__}`, `{cls.kind}`" + (" †" if is_numerical(cls) else ""),
        ", ".join(argument(slot) for slot in cls.slots() if slot.name not in inherited),
        cls.summary().replace("``", "`").replace("|", "\\|").removesuffix("."),
        f"`{cls.roofit.name}`" if cls.roofit else "",
        f"`{cls.hs3.type}`" if cls.hs3 else "",
    ]
    return f"| {' | '.join(cells)} |\n"


def table(section: str) -> str:
    rows = [row(cls) for cls in sorted(BUILT_IN, key=lambda cls: cls.__name__) if section_of(cls) == section]
    return "| Class, `type` | Arguments | Meaning | RooFit | HS3 |\n|---|---|---|---|---|\n" + "".join(rows)


def updated_page() -> str:
    return _TABLE.sub(lambda found: found[1] + table(found[2]), PAGE.read_text())


if __name__ == "__main__":
    PAGE.write_text(updated_page())
