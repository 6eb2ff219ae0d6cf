"""A request of any API and version, mostly sensible and sometimes wrong.

Each generator maps field names to values, or to functions that draw one. `random_message` makes
up the fields and lists that it leaves out.
"""

from tests.compat.differential.generators import (
    coordinators,
    partitions,
    quotas,
    security,
    share_groups,
)
from tests.compat.differential.generators.drawing import GENERATORS, LONG_MS, generate

__all__ = [
    "GENERATORS",
    "LONG_MS",
    "coordinators",
    "generate",
    "partitions",
    "quotas",
    "security",
    "share_groups",
]
