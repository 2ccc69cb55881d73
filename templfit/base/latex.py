"""Users' text in LaTeX. It stays text, but for mathematics that is made of known symbols."""

import re

from templfit.base.tables import cell

_WORDS = {
    "\\": "textbackslash",
    "~": "textasciitilde",
    "^": "textasciicircum",
    "<": "textless",
    ">": "textgreater",
    "|": "textbar",
}
# All are in LaTeX without packages, and none reads, writes or defines anything.
_COMMANDS = (
    "alpha|beta|gamma|delta|epsilon|varepsilon|zeta|eta|theta|kappa|lambda|mu|nu|xi|pi|rho|sigma|tau|phi|varphi|chi|psi|"
    "omega|Gamma|Delta|Theta|Lambda|Xi|Pi|Sigma|Upsilon|Phi|Psi|Omega|ell|pm|mp|times|cdot|to|rightarrow|leq|geq|le|ge|"
    "neq|approx|sim|prime|ast|bar|overline|hat|tilde|widetilde|sqrt|mathrm|mathit|mathbf|mathcal"
)
# Two carets would spell any character by its code.
_SYMBOLS = re.compile(rf"(?:\\(?:{_COMMANDS})(?![A-Za-z])|\\[,; ]|\^(?!\^)|[A-Za-z0-9 _{{}}()\[\]+\-*/=<>|.,'])+")


def _is_known_mathematics(text: str) -> bool:
    depth = 0
    for letter in text:
        depth += {"{": 1, "}": -1}.get(letter, 0)
        if depth < 0:
            return False
    return depth == 0 and _SYMBOLS.fullmatch(text) is not None


def can_typeset(label: str) -> bool:
    """Whether all its $mathematics$, if it has any, is closed and known."""
    parts = label.split("$")
    return len(parts) % 2 == 1 and all(map(_is_known_mathematics, parts[1::2]))


def _escape(match: re.Match[str]) -> str:
    sign = match[0]
    return f"\\{_WORDS[sign]}{{}}" if sign in _WORDS else "\\" + sign


def latex_text(text: str, is_label: bool = False) -> str:
    """Only a label keeps its mathematics."""
    parts = text.split("$") if is_label and can_typeset(text) else [text]
    parts[::2] = [re.sub(r"[\\~^<>|&%$#_{}]", _escape, cell(part)) for part in parts[::2]]
    escaped = "$".join(parts)
    if escaped.startswith(("[", "*")):  # After a line break, these would be read as its options.
        return "{}" + escaped
    return escaped
