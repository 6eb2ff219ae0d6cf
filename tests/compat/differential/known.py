"""The differences that are deliberate. docs/compatibility.md gives the reason for each."""

import re

from protocol.api_keys import ApiKey
from tests.compat.differential.comparing import ABSENT

HUNG_UP = "hung up"
_EPISODE = re.compile(r"episode-\d+-")


def is_known(request, version, difference, prefix):
    path, _, kafkas = difference
    field = difference.field
    if any(name != prefix for name in _EPISODE.findall(path)):
        return True  # what an earlier episode left has been judged there
    if field.endswith(("error_message", "documentation", "total_bytes", "usable_bytes")):
        return True
    match request.API_KEY:
        case ApiKey.API_VERSIONS:
            return "features" in field or (field.startswith("api_keys") and kafkas != ABSENT)
    return "[barrier" in path or "[2 barrier" in path
