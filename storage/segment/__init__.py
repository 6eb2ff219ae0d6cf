"""A segment and its indexes.

A `segment` is a `.log` file with three of `index`. `seek` finds a place in one, and `reading` reads
on from there, after `checking` the batches.
"""
