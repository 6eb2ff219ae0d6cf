"""The calls that touch the disk, and the cache of open files."""
