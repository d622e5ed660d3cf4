"""Imports the data frames of other libraries as Arrow tables.

A library is never imported here: an instance of its classes can exist only if the caller has imported it.
"""

import sys
from typing import Any, Protocol, TypeAlias, runtime_checkable

from lakediff import _native

UNNAMED_SERIES_COLUMN = "value"


@runtime_checkable
class ArrowStream(Protocol):
    """A table or a series of pandas, Polars, PyArrow or any other library that exports Arrow."""

    def __arrow_c_stream__(self, requested_schema: Any = None) -> object: ...


class LazyFrame(Protocol):
    """A Polars query."""

    def collect_schema(self) -> Any: ...


class Dataset(Protocol):
    """A dataset or a scanner of PyArrow."""

    def to_table(self) -> Any: ...


Frame: TypeAlias = ArrowStream | LazyFrame | Dataset


def import_frame(frame: Any) -> _native.Rows:
    """Returns the rows of ``frame``. Raises ``TypeError`` if it is not a table."""
    if _is_instance(frame, "polars", "LazyFrame"):
        frame = frame.collect()
    elif _is_instance(frame, "pyarrow.dataset", "Dataset", "Scanner"):
        frame = frame.to_table()
    elif _is_instance(frame, "pandas", "Series") or _is_instance(frame, "polars", "Series"):
        frame = frame.to_frame(UNNAMED_SERIES_COLUMN if frame.name in (None, "") else frame.name)

    if _is_instance(frame, "polars", "DataFrame"):
        return _import_polars_frame(frame)
    if _is_instance(frame, "pandas", "DataFrame") and frame.index.name is not None:
        import pyarrow

        # By default, a RangeIndex is exported as metadata and not as a column.
        frame = pyarrow.Table.from_pandas(frame, preserve_index=True)
    if not isinstance(frame, ArrowStream) or _is_instance(frame, "pyarrow", "ChunkedArray"):
        raise TypeError(f"expected a path or a data frame, but got {type(frame).__name__}")
    return _native.Rows(frame)


def is_data_frame(value: object) -> bool:
    """Returns whether ``value`` exports a table and can be read repeatedly, which excludes a stream reader."""
    return isinstance(value, ArrowStream) and hasattr(value, "columns")


def is_convertible(value: object) -> bool:
    """Returns whether ``value`` is a series, a query or a dataset that :func:`import_frame` converts to a table."""
    return (
        _is_instance(value, "polars", "LazyFrame", "Series")
        or _is_instance(value, "pandas", "Series")
        or _is_instance(value, "pyarrow.dataset", "Dataset")
    )


def _is_instance(value: object, module_name: str, *class_names: str) -> bool:
    module = sys.modules.get(module_name)
    return module is not None and isinstance(value, tuple(getattr(module, name) for name in class_names))


def _import_polars_frame(frame: Any) -> _native.Rows:
    """Polars exports a column of the null type with a buffer, which Arrow's C data interface does not allow.

    Such a column is exported as a Boolean column, and gets its type back from the schema of ``frame``.
    """
    polars = sys.modules["polars"]

    def replace_null_type(dtype: Any) -> Any:
        if isinstance(dtype, polars.List):
            return polars.List(replace_null_type(dtype.inner))
        if isinstance(dtype, polars.Array):
            return polars.Array(replace_null_type(dtype.inner), dtype.size)
        if isinstance(dtype, polars.Struct):
            return polars.Struct({field.name: replace_null_type(field.dtype) for field in dtype.fields})
        return polars.Boolean if dtype == polars.Null else dtype

    if names := [name for name, dtype in frame.schema.items() if dtype == polars.Object]:
        raise TypeError(f"column {names[0]!r} has the Polars type Object, which has no Arrow equivalent")
    casts = [column.cast(dtype) for column in frame if (dtype := replace_null_type(column.dtype)) != column.dtype]
    return _native.Rows(frame.with_columns(casts), frame.clear()) if casts else _native.Rows(frame)
