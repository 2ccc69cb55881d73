"""How many of other people's datacards load, why the others do not, and whether those that do agree with Combine.

python -m validation.survey_cards FOLDER... [--sample 100] [--combine BIN_FOLDER [--compare 5 [--limits 2]]]
"""

import argparse
import contextlib
import hashlib
import json
import os
import random
import re
import subprocess
import tempfile
import warnings
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np

import templfit

_RATE_LINE = re.compile(r"^\s*rate\s+[-+.\d]", re.MULTILINE)
_SUFFIXES = (".txt", ".dat", ".card")
_LOADS = "loads"
_MISSING = "a file is missing"
_TRIED_FOR_A_CAUSE = 3
_PEER_SECONDS = 120
_QUANTILES = (0.025, 0.16, 0.5, 0.84, 0.975)
_ROOM = 3  # for Combine's r, over our largest limit
_MASS_IN_NAME = re.compile(r"(?<!\d)[1-9]\d{2,3}(?!\d)")


def cards_in(folder):
    files = (path for path in sorted(folder.rglob("*")) if path.suffix in _SUFFIXES and path.is_file())
    return [path for path in files if _RATE_LINE.search(path.read_text(errors="replace"))]


class Card(NamedTuple):
    path: Path
    mass: float

    @classmethod
    def at(cls, path, usual_mass):
        """Cards for many masses usually lie in folders that are named after them."""
        found = _MASS_IN_NAME.search(path.parent.name)
        return cls(path, float(found[0]) if found else usual_mass)

    def model(self):
        with contextlib.chdir(self.path.parent):
            return templfit.load(self.path, mass=self.mass).model()

    def outcome(self):
        """That it loads, or else the cause without its names and numbers."""
        try:
            return _LOADS if np.isfinite(self.model().twice_nll()) else "-2 ln L is not finite at the start"
        except templfit.TemplfitError as error:
            if "there is no file" in str(error):
                return _MISSING
            cause = re.sub(r"^(line \d+: )?(channel '[^:]*: )?", "", str(error).replace(f"{self.path}: ", ""))
            return re.sub(r"(?<!\w)-?\d[\d.e+-]*", "N", re.sub(r"'[^' ]*'", "X", " ".join(cause.split())))[:200]

    def has_workspaces(self):
        return bool(re.search(r"^shapes.*:", self.path.read_text(errors="replace"), re.MULTILINE))


class Combine:
    """Its answers are kept in ``scratch``."""

    def __init__(self, folder, scratch):
        self._environment = {**os.environ, "PATH": f"{folder}{os.pathsep}{os.environ['PATH']}"}
        self._scratch = scratch

    def _made(self, card, suffix, command):
        """The file that the command writes, or None if it fails. The command is told where to write."""
        path = self._scratch / (hashlib.sha256(repr(card).encode()).hexdigest()[:16] + suffix)
        log = path.with_name(path.name + ".log")
        if not log.exists():
            with log.open("w") as stream, contextlib.suppress(subprocess.TimeoutExpired):
                options = {"cwd": card.path.parent, "env": self._environment, "stdout": stream, "stderr": stream}
                subprocess.run([*command, path], timeout=_PEER_SECONDS, check=False, **options)
        return path if path.exists() else None

    def workspace(self, card):
        return self._made(card, ".root", ["text2workspace.py", card.path.name, "-m", str(card.mass), "-o"])

    def points(self, card):
        workspace = self.workspace(card)
        script = Path(__file__).with_name("points_in_combine.py")
        path = workspace and self._made(card, ".json", ["python", script, workspace])
        return path and json.loads(path.read_text())

    def limits(self, card, largest):
        """The observed one, and then the expected ones."""
        workspace = self.workspace(card)
        method = ["-M", "AsymptoticLimits", "--strictBounds", "--rMax", str(largest), "--rAbsAcc", "0"]
        command = ["combine", workspace, "-m", str(card.mass), *method]
        options = {"cwd": self._scratch, "env": self._environment, "capture_output": True, "text": True}
        with contextlib.suppress(subprocess.TimeoutExpired):
            printed = subprocess.run(command, timeout=_PEER_SECONDS, check=False, **options).stdout
            return [float(limit) for limit in re.findall(r"^(?:Observed|Expected).*r < (\S+)", printed, re.MULTILINE)]
        return []


def limit_comparison(card, combine):
    limit = templfit.upper_limit(card.model(), quantiles=_QUANTILES)
    ours = np.array([limit.observed, *limit.expected])
    theirs = combine.limits(card, _ROOM * ours.max())
    if len(theirs) != len(ours):
        return "Combine gives no limits"
    return "limits over Combine's: " + " ".join(f"{ratio:.3f}" for ratio in ours / theirs)


def comparison(card, points):
    model = card.model()
    parameters = model.parameters
    floating = set(np.array(parameters.labels)[~parameters.fixed])
    if differing := sorted(floating ^ points[0]["values"].keys()):
        return f"OTHER PARAMETERS: {' '.join(differing[:5])}"
    ours = np.array([model.twice_nll(point["values"]) for point in points])
    theirs = np.array([point["twice_nll"] for point in points])
    rises = theirs - theirs[0]
    return f"{np.abs(ours - ours[0] - rises).max():8.1e} in rises of up to {np.abs(rises).max():7.1e}"


def survey(folder, options, combine):
    """Returns how many cards load, and how many should."""
    cards = [Card.at(path, options.mass) for path in cards_in(folder)]
    chosen = random.Random(0).sample(cards, min(options.sample, len(cards)))
    by_outcome = defaultdict(list)
    for card in chosen:
        by_outcome[card.outcome()].append(card)
    loaded = by_outcome.pop(_LOADS, [])
    missing = by_outcome.pop(_MISSING, [])
    print(f"{folder}: {len(chosen)} of {len(cards)} cards tried; {len(loaded)} load, {len(missing)} lack a file")
    refused = 0
    for cause, members in sorted(by_outcome.items(), key=lambda item: -len(item[1])):
        is_accepted = not combine or any(map(combine.workspace, members[:_TRIED_FOR_A_CAUSE]))
        refused += len(members) * is_accepted
        verdict = "refused" if is_accepted else "refused by Combine too"
        print(
            f"  {len(members):4} {verdict}: {cause}\n       such as {members[0].path.relative_to(folder)}", flush=True
        )
    compared = sorted(loaded, key=Card.has_workspaces, reverse=True)[: options.compare] if combine else []
    for position, card in enumerate(compared):
        points = combine.points(card)
        result = comparison(card, points) if points else "Combine fails"
        print(f"  {result}  {card.path.relative_to(folder)}", flush=True)
        if points and position < options.limits:
            print(f"           {limit_comparison(card, combine)}", flush=True)
    return len(loaded), len(loaded) + refused


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--sample", type=int, default=300, help="At most this many cards of each folder.")
    parser.add_argument("--mass", type=float, default=125.0, help="For cards whose folder does not name one.")
    parser.add_argument("--combine", type=Path, help="The folder with text2workspace.py and its python.")
    parser.add_argument("--compare", type=int, default=0, help="Cards of each folder; those with workspaces first.")
    parser.add_argument("--limits", type=int, default=0, help="Of those, how many also compare their limits.")
    parser.add_argument("--keep", type=Path, help="A folder that keeps Combine's output for the next run.")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as scratch:
        combine = options.combine and Combine(options.combine, (options.keep or Path(scratch)).resolve())
        counts = [survey(folder.resolve(), options, combine) for folder in options.folders]
    loaded, expected = np.sum(counts, axis=0)
    print(f"{loaded} of {expected} cards load, of those that have their files and that Combine does not refuse")


if __name__ == "__main__":
    main()
