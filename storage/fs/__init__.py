"""The calls that touch the disk, and the cache of open files.

Storage names files through `folder`, which changes them only through `files`, so that tests can
fail any step. `platform` has what differs between systems.
"""
