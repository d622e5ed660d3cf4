"""Sessions, and how Python's values become their tables."""

import contextlib
import datetime
import inspect
import numbers
import os
import re
import sys
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeAlias

from lakediff import _native
from lakediff._frames import Frame, import_frame, is_convertible, is_data_frame
from lakediff.results import Diff, Result, WhyNot

Path: TypeAlias = str | os.PathLike[str]
Table: TypeAlias = Path | Frame
Lake: TypeAlias = Table | Mapping[str, Table]

FUNCTIONS = {name: (parameters, description) for name, parameters, description in _native.table_functions()}


class Session:
    """Keeps tables and settings between queries. Each table function is also a method of it.

    ``memory_limit`` is bytes or a size such as ``"4G"``, and ``cluster`` a scheduler's ``HOST:PORT``. The other
    arguments are settings, such as ``skip_bad_rows=True``.
    """

    def __init__(self, *, memory_limit: int | str | None = None, cluster: str | None = None, **settings: object) -> None:
        size = f"{memory_limit / 1024}K" if isinstance(memory_limit, int) else memory_limit
        self._native = _native.Session(size, cluster, [(name, str(value)) for name, value in settings.items() if value is not None])
        self._borrowing = threading.RLock()

    def register(self, name: str, table: Table) -> None:
        """Gives a data frame, a file or a folder of parts a name, in place of any table that had it."""
        self._native.register(None, name, _source(table))

    def register_lake(self, path: Path) -> None:
        """Registers each table of a lake under its name."""
        self._native.register_lake(os.fspath(path))

    def sql(self, query: str, /, **tables: Table) -> Result:
        """Runs one or more statements, and gives the rows of the last query.

        For this call, the keyword arguments are tables, and so are the caller's variables that hold data frames.
        """
        return self.run(query, tables, _variables())

    def run(self, query: str, tables: Mapping[str, Table], variables: Mapping[str, object]) -> Result:
        """As :meth:`sql`, with the tables and the variables given."""
        with self._borrowed(query, tables, variables):
            return Result(self._native.sql(query))

    def why_not(self, query: str, expected: str, since: Lake | None = None, lake: Lake | None = None) -> WhyNot:
        """Names the clauses that lose the row which the SQL predicate ``expected`` describes.

        The query reads the tables of ``lake``, if given, and the caller's data frames. ``since`` is the old lake.
        """
        return self._why_not(query, expected, False, since, lake)

    def why_not_pattern(self, query: str, pattern: str, since: Lake | None = None, lake: Lake | None = None) -> WhyNot:
        """The same for a tree pattern, which can also speak of list elements and counts."""
        return self._why_not(query, pattern, True, since, lake)

    def _why_not(self, query: str, text: str, is_pattern: bool, since: Lake | None, lake: Lake | None) -> WhyNot:
        with self._borrowed(query, {}, _variables()), self._named("since", since) as old, self._named("lake", lake) as new:
            return WhyNot(self._native.why_not(query, text, is_pattern, old, new))

    @contextlib.contextmanager
    def _borrowed(self, query: str, tables: Mapping[str, Table], variables: Mapping[str, object]) -> Iterator[None]:
        with self._borrowing, contextlib.ExitStack() as borrowed:
            if taken := [name for name in tables if self._native.has_table(name)]:
                raise ValueError(f"the session already has a table {taken[0]}")
            for name, table in {**_frames_in(query, variables), **tables}.items():
                source = _source(table) if not self._native.has_table(name) else None
                # SQL reads a bare name in lower case.
                for spelling in {name, name.lower()}:
                    if source is not None and not self._native.has_table(spelling):
                        self._native.register(None, spelling, source)
                        borrowed.callback(self._native.drop_table, spelling)
            yield

    def diff(self, old: Lake, new: Lake, *, tables: str | Iterable[str] = (), hints: Path | None = None) -> Diff:
        """Compares two lakes. Each is a path, a URL, a table's name, a data frame, or a dictionary of tables.

        ``tables`` are patterns of the names to compare, and ``hints`` is a file of hints.
        """
        patterns = [tables] if isinstance(tables, str) else list(tables)
        for name, lake in [("old", old), ("new", new)]:
            if lake is None or isinstance(lake, list | tuple | numbers.Number):
                raise TypeError(f"{name} must be a path, a data frame or a dictionary of tables, but got {type(lake).__name__}")
        with self._named("old", old) as old_name, self._named("new", new) as new_name:
            return Diff(self._native.diff(old_name, new_name, patterns, None if hints is None else os.fspath(hints)))

    def commit(self, lake: Path, message: str, *, if_changed: bool = False) -> int:
        """Keeps the present state of a lake or a checkout as a version, and gives its number."""
        return self._native.commit(os.fspath(lake), message, if_changed)

    def checkout(self, version: Path, folder: Path, *, format: str | None = None, force: bool = False) -> list[str]:
        """Writes ``LAKE@3`` into a folder, and gives the files. Only with ``force`` does it replace any."""
        return self._native.checkout(os.fspath(version), os.fspath(folder), format, force)

    def __getattr__(self, name: str) -> Callable[..., Result]:
        return table_function(name, lambda: self)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *FUNCTIONS]

    def _call(self, function: str, arguments: Mapping[str, Any]) -> Result:
        with contextlib.ExitStack() as named:
            values = [named.enter_context(self._named(name, value)) for name, value in arguments.items()]
            return Result(self._native.call(function, values))

    @contextlib.contextmanager
    def _named(self, name: str, value: Any) -> Iterator[Any]:
        """An argument as SQL would have it. Data is registered in a schema of its own meanwhile."""
        if isinstance(value, os.PathLike):
            yield os.fspath(value)
        elif isinstance(value, list | tuple):
            if not all(isinstance(item, str) for item in value):
                raise TypeError(f"{name} must be a list of names, a path or a data frame, but is a {type(value).__name__} of other values")
            yield ", ".join('"{}"'.format(item.replace('"', '""')) for item in value)
        elif isinstance(value, datetime.timedelta):
            yield f"{value // datetime.timedelta(microseconds=1)}us"
        elif value is None or isinstance(value, str | int | float):
            yield value
        elif isinstance(value, numbers.Real):
            yield int(value) if isinstance(value, numbers.Integral) else float(value)
        else:
            schema, is_lake = f"data_{uuid.uuid4().hex[:8]}", isinstance(value, Mapping)
            if is_lake and not value:
                raise ValueError(f"{name} has no tables")
            try:
                for table_name, table in value.items() if is_lake else [(name, value)]:
                    if not isinstance(table_name, str):
                        raise TypeError(f"the keys of {name} must be table names, but got {type(table_name).__name__}")
                    self._native.register(schema, table_name, _source(table))
                yield f"{schema}.*" if is_lake else f"{schema}.{name}"
            finally:
                self._native.drop_schema(schema)


def table_function(name: str, session: Callable[[], Session]) -> Callable[..., Result]:
    if name not in FUNCTIONS:
        raise AttributeError(f"lakediff has no attribute {name!r}")
    parameters, description = FUNCTIONS[name]
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    signature = inspect.Signature([inspect.Parameter(parameter, kind, default=None) for parameter in parameters])

    def call(*positional: Any, **named: Any) -> Result:
        arguments = signature.bind(*positional, **named)
        arguments.apply_defaults()
        return session()._call(name, arguments.arguments)

    call.__name__, call.__doc__, vars(call)["__signature__"] = name, description, signature
    return call


def _variables() -> dict[str, object]:
    """Those of the code that has called into this package."""
    caller = sys._getframe()
    while caller.f_back and caller.f_globals.get("__package__") == __package__:
        caller = caller.f_back
    return {**caller.f_globals, **caller.f_locals}


def _source(table: object) -> str | _native.Rows:
    if isinstance(table, str | os.PathLike):
        return os.fspath(table)
    return import_frame(table)


def _frames_in(query: str, variables: Mapping[str, object]) -> dict[str, Any]:
    """The data frames that stand where a table or an argument can. A reader is left alone, as it can be read only once."""
    words = re.findall(r"""(?:\b(?:from|join|describe)\s|[,(']|=>)\s*"?(?=(\w+)\b(?!\s*\())""", query, re.IGNORECASE)
    found = {word: variables.get(word) for word in words}
    # A series is often named like a column, and a lazy frame is expensive, so these count only where no column can stand.
    table_names = re.findall(r"""(?:\b(?:from|join|describe)\s+"?|\(\s*')(\w+)""", query, re.IGNORECASE)
    return {
        name: value for name, value in found.items() if is_data_frame(value) or (name in table_names and is_convertible(value))
    }
