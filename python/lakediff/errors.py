"""What lakediff raises, and what it warns of."""

import sys
import warnings


class LakediffError(Exception):
    """The base of all that lakediff raises."""


class InputError(LakediffError):
    """A file, a lake or a cluster cannot be used."""

    def __init__(self, path: str, cause: str) -> None:
        super().__init__(path, cause)
        self.path = path
        self.cause = cause

    def __str__(self) -> str:
        return f"{self.path}: {self.cause}"


class QueryError(LakediffError):
    """A query, an argument or a setting is wrong."""


class MemoryLimitError(LakediffError):
    """Work that cannot spill needs more than the memory limit."""


class VersionError(LakediffError):
    """The ``datafusion`` package is not of the version that lakediff was built for."""


class LakediffWarning(UserWarning):
    """Something about how a file was read, such as rows that were skipped."""


def warn(message: str) -> None:
    """Blames the first caller outside this package."""
    level, frame = 1, sys._getframe()
    while frame.f_back and frame.f_globals.get("__package__") == __package__:
        level, frame = level + 1, frame.f_back
    warnings.warn(message, LakediffWarning, stacklevel=level)
