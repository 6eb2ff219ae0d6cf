"""Picks the protocol or the assignor that most members of a group prefer."""

from collections import Counter
from collections.abc import Iterable


def most_voted(votes: Iterable[str | None]) -> str | None:
    """The first to be named wins a tie. None is an abstention."""
    tally = Counter(vote for vote in votes if vote is not None)
    return max(tally, key=tally.__getitem__, default=None)
