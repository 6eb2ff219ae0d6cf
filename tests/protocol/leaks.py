"""Finds references that the C modules fail to give back."""

import gc
import sys


def blocks_leaked_by(work):
    """In 1,000 calls, after as many have filled the caches."""

    def blocks_after_work():
        for _ in range(1000):
            work()
        gc.collect()
        return sys.getallocatedblocks()

    before = blocks_after_work()
    return blocks_after_work() - before
