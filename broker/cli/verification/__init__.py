"""Checks a data directory without a broker, and changes nothing.

`directory` checks the files that partitions share, and has `partition` check each of those. Both
add to `findings`.
"""
