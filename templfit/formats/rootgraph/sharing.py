"""Pdfs that several others use."""

from templfit.model.declaration import Declaration
from templfit.model.parts import UNLISTED
from templfit.model.pdfs.node import PdfNode, parts_first, shared_parts


def with_shared_pdfs_listed(declaration: Declaration) -> Declaration:
    """A pdf that is used twice is listed once, and referred to by its name."""
    roots = [use.pdf for channel in declaration.all_channels for use in channel.pdf_uses()]
    shared = {pdf for pdf in shared_parts(roots) if pdf.name}
    if not shared:
        return declaration
    copies: dict[PdfNode, PdfNode] = {}
    for pdf in parts_first(roots):
        copies[pdf] = pdf.with_arguments(lambda given: given, copies.__getitem__, is_listed=pdf in shared)

    channels = []
    for channel in declaration.channels:
        samples = (item.replace(pdf=copies[item.pdf]) if item.pdf else item for item in channel.samples)
        channels.append(channel.replace(samples=tuple(samples)))
    unbinned = tuple(channel.replace(pdf=copies[channel.pdf]) for channel in declaration.unbinned)
    listed = tuple(copy for copy in copies.values() if copy.is_listed)
    return declaration.replace(channels=tuple(channels), unbinned=unbinned or UNLISTED, pdfs=listed)
