"""The workspace that users hold: a declared model that can be compiled and saved."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from templfit.base import jsontext
from templfit.base.arguments import check_methods
from templfit.base.files import PathLike
from templfit.model.declared_model import DeclaredModel

if TYPE_CHECKING:
    from templfit.likelihood.model import Model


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

    def save(self, path: PathLike) -> None:
        jsontext.write(path, self.to_dict())
