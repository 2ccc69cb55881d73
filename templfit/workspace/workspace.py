"""The workspace that users hold: a declared model that can be compiled and saved."""

from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any

from templfit.base import jsontext
from templfit.base.arguments import check_methods
from templfit.base.files import PathLike
from templfit.model.declared_model import DeclaredModel

if TYPE_CHECKING:
    from templfit.likelihood.model import Model
    from templfit.model.pdfs.tree import Tree


@check_methods
class Workspace(DeclaredModel):
    """Channels, samples, modifiers, observations and measurements. Get one from ``templfit.load``.

    It cannot be changed. ``to_dict`` gives a copy to edit and load again.
    """

    def model(
        self,
        *,
        measurement: str | None = None,
        poi: str | Sequence[str] | None = None,
        mask: str | Sequence[str] = (),
        blind: str | Sequence[str] = (),
    ) -> "Model":
        """Compile the likelihood.

        ``mask`` names channels, or bins as in "signal:0,3-5", that are predicted but not fitted. ``blind`` names
        channels or bins whose data, and parameters whose fitted values, no result may show. Both add to what the
        workspace's channels state as ``masked`` and ``blinded``.
        """
        from templfit.likelihood.compiling import compile_model  # reading and editing need no SciPy

        workspace = self if measurement is None else self.with_measurement(measurement)
        return compile_model(workspace, poi=poi, mask=mask, blind=blind)

    def pdf(self, name: str | None = None) -> Any:
        """A ``Pdf`` of ``templfit.unbinned``: that of a channel, or a part by its name.

        By default it is that of the only channel, or a ``Simultaneous`` of all. Its parameters keep their settings.
        """
        from templfit.workspace.pdfs import pdf_of

        import_module("templfit.unbinned")  # It supplies the methods by which a pdf takes data.
        return pdf_of(self, name)

    def events(self, channel: str | None = None) -> Any:
        """The columns of an unbinned channel as arrays by name, with "weights" if it has any.

        By default they are those of the only unbinned channel, or those of all by channel.
        """
        from templfit.workspace.pdfs import events_of

        return events_of(self, channel)

    def tree(self, channels: Sequence[str] | str = "*") -> "Tree":
        """What these channels are made of, to print or to draw with ``templfit.plot``."""
        from templfit.workspace.trees import workspace_tree

        return workspace_tree(self, channels)

    def save(self, path: PathLike) -> None:
        jsontext.write(path, self.to_dict())
