"""The one kind of error that the compiler reports."""


class BuildError(Exception):
    """Its text is all that the user needs, so it is shown without a traceback."""
