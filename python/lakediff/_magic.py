"""The ``%%lakediff`` cell."""

from typing import Any

from lakediff.results import Result
from lakediff.session import Session


def load_ipython_extension(shell: Any) -> None:
    """Called by ``%load_ext lakediff``. All cells share one session."""
    session = Session()

    def lakediff(line: str, cell: str | None = None) -> Result | None:
        """Runs SQL, in which the notebook's data frames are tables. ``%%lakediff NAME`` keeps the result as NAME."""
        name = "" if cell is None else line.strip()
        if name and not name.isidentifier():
            raise ValueError(f"%%lakediff takes the name of a variable, but got {name!r}")
        result = session.run(line if cell is None else cell, {}, shell.user_ns)
        if name:
            shell.user_ns[name] = result
        return result if result.columns else None

    shell.register_magic_function(lakediff, "line_cell")
