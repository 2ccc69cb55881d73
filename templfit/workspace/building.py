"""A workspace from histograms or trees: ``Builder`` in Python, and ``build`` for a config."""

from collections.abc import Mapping

from templfit.base.files import PathLike, write_text
from templfit.edit import builder
from templfit.workspace.workspace import Workspace


class Builder(builder.Builder):
    """Collects channels, samples and systematics. Histograms come from NumPy, or follow the UHI protocol.

    ``overflow`` says what happens to events outside an axis: "fold" or "drop". Without it they are an error.
    """

    def workspace(self) -> Workspace:
        return Workspace.of(self.declared_model())


def build(
    config: PathLike | Mapping[str, object],
    *,
    dropped: PathLike | None = None,
    workers: int | None = None,
    scheduler: object = None,
) -> Workspace:
    """The workspace of a TOML or JSON config, or of cabinetry's YAML. Paths are taken from the config's folder.

    Trees are read on ``workers`` threads, by default one for each core, or on the Dask cluster at ``scheduler``.
    ``dropped`` names a text file for the table of what the config's ``prune`` has dropped.

    >>> workspace = templfit.build("config.toml")
    """
    from templfit.formats.config_build import build_from  # A Builder needs no reader of ROOT files.

    built = build_from(config, workers, scheduler)
    workspace = Workspace.of(built.model)
    if dropped is not None:
        write_text(dropped, built.dropped.text() + "\n")
    return workspace
