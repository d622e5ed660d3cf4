"""Finished results, which export Arrow and draw themselves in a notebook."""

from __future__ import annotations

import html
import json
from collections.abc import Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Any

from lakediff import _native

if TYPE_CHECKING:
    import pandas
    import polars
    import pyarrow

SHOWN_ROWS = 50


class Result:
    """The rows of a query. Iterating gives each as a dictionary, with the values that ``--format json`` has."""

    def __init__(self, rows: _native.Rows) -> None:
        self._rows = rows

    @property
    def columns(self) -> list[str]:
        return self._rows.columns()

    def __len__(self) -> int:
        return len(self._rows)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        yield from json.loads(self.to_json())

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        return self._rows.stream()

    def to_arrow(self) -> pyarrow.Table:
        import pyarrow

        return pyarrow.table(self)

    def to_pandas(self) -> pandas.DataFrame:
        return self.to_arrow().to_pandas()

    def to_polars(self) -> polars.DataFrame:
        import polars

        return polars.DataFrame(self)

    def to_json(self) -> str:
        return self._rows.json()

    def _footer(self) -> str:
        return f"\nThe first {SHOWN_ROWS} of {len(self)} rows." if len(self) > SHOWN_ROWS else ""

    def __repr__(self) -> str:
        return self._rows.text(SHOWN_ROWS) + self._footer() if self.columns else ""

    def _repr_html_(self) -> str:
        return self._rows.html(SHOWN_ROWS) + self._footer() if self.columns else ""


class Diff(Result):
    """One row for each operation between two lakes."""

    def __init__(self, analysis: _native.Analysis) -> None:
        super().__init__(analysis.rows())
        self._analysis = analysis

    @property
    def breaking(self) -> bool:
        """Whether a query on the old lake could fail or give other answers."""
        return any(operation["breaking"] for operation in self)

    def to_markdown(self) -> str:
        """A comment for a pull request."""
        return self._analysis.markdown()

    def to_html(self) -> str:
        """One page that draws the changes."""
        return self._page

    def views(self) -> str:
        """A script of views that give the old tables back from the new lake."""
        return self._analysis.views()

    def explain(self) -> str:
        """The keys, the candidates that lost, and what could not be judged."""
        return self._analysis.explanation()

    @cached_property
    def _page(self) -> str:
        return self._analysis.html()

    def __repr__(self) -> str:
        return self._analysis.text().rstrip()

    def _repr_html_(self) -> str:
        return _framed(self._page, 260 + 90 * len(self))


class WhyNot(Result):
    """One row for each operator of a query, which says whether it lost the expected row."""

    def __init__(self, answer: _native.Answer) -> None:
        super().__init__(answer.rows())
        self._answer = answer

    @property
    def in_result(self) -> bool:
        """Whether the result holds what was expected after all."""
        return self._answer.is_in_result()

    def to_html(self) -> str:
        """One page with the operator tree, in which the blamed clauses are marked."""
        return self._answer.html()

    def __repr__(self) -> str:
        return self._answer.text().rstrip()

    def _repr_html_(self) -> str:
        return _framed(self.to_html(), 180 + 36 * len(self))


def _framed(page: str, height: int) -> str:
    """The frame keeps the page's script and style and the notebook apart."""
    style = f"width: 100%; height: {min(height, 720)}px; border: 0"
    return f'<iframe title="lakediff" sandbox="allow-scripts" style="{style}" srcdoc="{html.escape(page)}"></iframe>'
