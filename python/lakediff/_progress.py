"""One line on stderr that says what a long call is doing."""

import sys

QUIET_SECONDS = 0.7
WIDTH = 79


class Progress:
    def __init__(self) -> None:
        self.line = ""

    def show(self, activity: str, seconds: float) -> None:
        is_watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
        if is_watched and seconds >= QUIET_SECONDS:
            self.write(f"lakediff: {seconds:.0f} s {activity}"[:WIDTH])

    def clear(self) -> None:
        self.write("")

    def write(self, line: str) -> None:
        if line != self.line:
            print(f"\r{line:{len(self.line)}}", end="" if line else "\r", file=sys.stderr, flush=True)
            self.line = line
