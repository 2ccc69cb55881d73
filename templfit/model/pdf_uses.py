"""Where a workspace uses its pdfs."""

from dataclasses import dataclass

from templfit.model.pdfs.node import PdfNode, parts_first


@dataclass(frozen=True)
class PdfUse:
    """The pdf of an unbinned channel, or of a sample."""

    place: str
    pdf: PdfNode
    observables: list[str]

    @property
    def parameters(self) -> list[str]:
        """The parameters and named formulas in it."""
        return [name for name in self.pdf.names if name not in self.observables]

    def place_of(self, name: str) -> str:
        """That of the innermost pdf which uses a name."""
        user = next(part for part in parts_first([self.pdf]) if name in part.names)
        return f"{self.place}, pdf {user.label!r}"
