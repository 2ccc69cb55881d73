"""What a conversion cannot carry over, by how much it matters."""

from templfit.base.errors import Findings, InputError, announce


class Losses:
    def __init__(self, source: str, target: str) -> None:
        self.source, self.target = source, target
        self._impossible, self._changes, self._minor = (Findings(source) for _ in range(3))

    def impossible(self, what: str, place: str) -> None:
        self._impossible.oddity(f"{self.target} cannot express {what}", place)

    def changes(self, what: str, place: str) -> None:
        """There is a stand-in, but the results differ."""
        self._changes.oddity(f"in {self.target}, {what}", place)

    def minor(self, what: str, place: str) -> None:
        """It matters only far from the fit, or not to the numbers at all."""
        self._minor.oddity(f"in {self.target}, {what}", place)

    def settle(self, lossy: bool) -> None:
        """Refuse the conversion, or warn of what it loses."""
        impossible, changes = self._impossible.warnings(), self._changes.warnings()
        if impossible or (changes and not lossy):
            reasons = [reason.removeprefix(f"{self.source}: ") for reason in impossible or changes]
            verdict = (
                "is not possible" if impossible else "would change the results (allow it with --lossy, or lossy=True)"
            )
            raise InputError("\n  ".join([f"{self.source}: converting to {self.target} {verdict}:", *reasons]))
        announce(changes + self._minor.warnings())
