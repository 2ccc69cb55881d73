"""Where a workspace uses its pdfs."""

from dataclasses import dataclass

from templfit.model.pdfs.node import PdfNode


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
