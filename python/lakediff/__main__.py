"""The ``lakediff`` command."""

import signal
import sys

from lakediff import _native


def main() -> None:
    # Python's handler would only take note of Ctrl-C.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    sys.exit(_native.main(sys.argv))


if __name__ == "__main__":
    main()
