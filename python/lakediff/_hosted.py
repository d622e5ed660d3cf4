"""lakediff's functions in the ``datafusion`` package."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from lakediff import _native
from lakediff.errors import VersionError
from lakediff.session import FUNCTIONS, Session

if TYPE_CHECKING:
    from datafusion import DataFrame, SessionContext


def register(ctx: SessionContext, **settings: Any) -> None:
    """Adds the aggregates and the table functions to a context. The settings are those of a :class:`Session`."""
    import datafusion

    # The two libraries share memory layouts only within a major version.
    needed = _native.DATAFUSION_VERSION.split(".")[0]
    if datafusion.__version__.split(".")[0] != needed:
        raise VersionError(f"lakediff needs datafusion {needed}, but {datafusion.__version__} is installed: "
                           f"pip install 'datafusion=={needed}.*'")
    if not isinstance(ctx, datafusion.SessionContext):
        raise TypeError(f"expected a datafusion.SessionContext, but got {type(ctx).__name__}")
    own = Session(**settings)
    for capsule in _native.aggregate_functions():
        ctx.register_udaf(datafusion.AggregateUDF.from_pycapsule(capsule))
    for capsule in _native.scalar_functions():
        ctx.register_udf(datafusion.ScalarUDF.from_pycapsule(capsule))
    for name in FUNCTIONS:
        ctx.register_udtf(datafusion.udtf(_table_function(own, name), name, with_session=True))


def _table_function(own: Session, name: str) -> Callable[..., _native.HostedTable]:
    def call(*expressions: Any, session: SessionContext) -> _native.HostedTable:
        arguments = [expression.python_value().as_py() for expression in expressions]
        return _native.HostedTable(own._native, _HostTables(session), name, arguments)

    return call


class _HostTables:
    """The default catalog of a context, for the native code."""

    def __init__(self, ctx: SessionContext) -> None:
        self._ctx = ctx

    def names(self) -> list[tuple[str, list[str]]]:
        catalog = self._ctx.catalog()
        return [(schema, list(catalog.schema(schema).names())) for schema in catalog.names()]

    def table(self, schema: str, name: str) -> DataFrame:
        return self._ctx.table(f"{_quoted(schema)}.{_quoted(name)}")


def columns_of(frame: DataFrame, names: list[str]) -> DataFrame:
    """With no names it has one constant column, by which the rows can be counted."""
    import datafusion

    return frame.select(*[datafusion.col(_quoted(name)) for name in names] or [datafusion.lit(True)])


def _quoted(name: str) -> str:
    return '"{}"'.format(name.replace('"', '""'))
