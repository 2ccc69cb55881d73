"""Fast, checked likelihood fits for particle physics."""

import lazy_loader

# __init__.pyi lists the public names. Each is imported on first use, so that a command pays only for what it needs.
_import_name, __dir__, _names = lazy_loader.attach_stub(__name__, __file__)

_LEFT_OUT_OF_STAR_IMPORT = ("plot", "report", "unbinned", "__version__")
__all__ = [name for name in _names if name not in _LEFT_OUT_OF_STAR_IMPORT]


def __getattr__(name: str) -> object:
    member = _import_name(name)
    from templfit.base.arguments import exported

    globals()[name] = exported(member, __name__)
    return globals()[name]
