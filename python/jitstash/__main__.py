"""Makes `python -m jitstash` run this install's `jitstash` command, also where PATH lacks it."""

import os
import signal
import sys

from . import _core


def main() -> None:
    prefix = os.fsdecode(_core.install_prefix())
    if not prefix:
        sys.exit("jitstash: this install has no bin/jitstash; install it again with pip")
    # Python ignores these two, and the command would pass that on to a program that it runs.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    command = os.path.join(prefix, "bin", "jitstash")
    os.execv(command, [command, *sys.argv[1:]])


if __name__ == "__main__":
    main()
