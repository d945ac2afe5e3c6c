"""The `feedmill` command."""

import signal
import sys

from . import _native


def main() -> int:
    # Python's handler would act only once the command is over.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    return _native.run_command(["feedmill", *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
