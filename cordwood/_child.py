"""`python -m cordwood._child PARENT_PID ARGUMENTS...`: a daemon that ends when its parent does."""

import os
import sys
import threading
import time

from cordwood.launcher import main

CHECK_SECONDS = 0.1


def _end_with(parent: int) -> None:
    # Not a pipe, which any process that the parent has forked would keep open.
    while os.getppid() == parent:
        time.sleep(CHECK_SECONDS)
    os._exit(1)


if __name__ == "__main__":
    threading.Thread(target=_end_with, args=[int(sys.argv.pop(1))], daemon=True).start()
    main()
