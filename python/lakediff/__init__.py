"""Reads two versions of a data lake and says what happened to the columns.

Each table function of the SQL interface is also a function of this module, such as ``lakediff.profile(frame)``.
"""

from collections.abc import Callable, Iterable
from typing import Any

from lakediff import _native
from lakediff._hosted import register
from lakediff._magic import load_ipython_extension
from lakediff.errors import InputError, LakediffError, LakediffWarning, MemoryLimitError, QueryError, VersionError
from lakediff.results import Diff, Result, WhyNot
from lakediff.session import FUNCTIONS, Lake, Path, Session, Table, table_function

__version__ = _native.VERSION
__all__ = [
    "Diff",
    "InputError",
    "LakediffError",
    "LakediffWarning",
    "MemoryLimitError",
    "QueryError",
    "Result",
    "Session",
    "VersionError",
    "WhyNot",
    "checkout",
    "commit",
    "diff",
    "load_ipython_extension",
    "register",
    "sql",
    "why_not",
    "why_not_pattern",
]


def diff(old: Lake, new: Lake, *, tables: str | Iterable[str] = (), hints: Path | None = None, **settings: Any) -> Diff:
    """Compares two lakes, as :meth:`Session.diff` does in a new session with these settings."""
    return Session(**settings).diff(old, new, tables=tables, hints=hints)


def commit(lake: Path, message: str, *, if_changed: bool = False, **settings: Any) -> int:
    """Makes a version, as :meth:`Session.commit` does in a new session with these settings."""
    return Session(**settings).commit(lake, message, if_changed=if_changed)


def checkout(version: Path, folder: Path, *, format: str | None = None, force: bool = False, **settings: Any) -> list[str]:
    """Writes a version into a folder, as :meth:`Session.checkout` does in a new session with these settings."""
    return Session(**settings).checkout(version, folder, format=format, force=force)


def sql(query: str, /, **tables: Table) -> Result:
    """Runs SQL, as :meth:`Session.sql` does in a new session."""
    return Session().sql(query, **tables)


def why_not(query: str, expected: str, since: Lake | None = None, lake: Lake | None = None, **settings: Any) -> WhyNot:
    """Explains a missing row, as :meth:`Session.why_not` does in a new session with these settings."""
    return Session(**settings).why_not(query, expected, since, lake)


def why_not_pattern(query: str, pattern: str, since: Lake | None = None, lake: Lake | None = None, **settings: Any) -> WhyNot:
    """The same for a tree pattern."""
    return Session(**settings).why_not_pattern(query, pattern, since, lake)


def __getattr__(name: str) -> Callable[..., Result]:
    return table_function(name, Session)


def __dir__() -> list[str]:
    return [*{*__all__, *FUNCTIONS}]
