"""From a declared model to its likelihood."""

from collections.abc import Sequence

from templfit.base.lists import as_list
from templfit.likelihood.binned.model import BinnedModel
from templfit.workspace.workspace import Workspace


def compile_model(
    declared: Workspace,
    *,
    poi: str | Sequence[str] | None = None,
    mask: str | Sequence[str] = (),
    blind: str | Sequence[str] = (),
) -> BinnedModel:
    """The likelihood of ``declared``. ``Workspace.model`` explains the options."""
    # The code of pdfs takes long to import, and a binned model does not need it.
    if not declared.unbinned:
        from templfit.likelihood.binned.model import BinnedModel as Compiled
    elif declared.channels:
        from templfit.likelihood.binned.mixed import MixedModel as Compiled
    else:
        from templfit.likelihood.unbinned.model import UnbinnedModel as Compiled  # type: ignore[assignment]

    return Compiled(declared, None if poi is None else as_list(poi), as_list(mask), as_list(blind))
