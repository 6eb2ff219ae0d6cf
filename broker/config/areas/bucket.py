"""Continuous backup and tiering."""

from typing import Annotated

from broker.config.declaration import Is
from broker.config.kinds import DAY_MS, MIB, Long, Pattern

URL_PATTERN = r"(s3|gs|az)://[\w.-]+(/[^\s?#]*)?|file:///[^\0?#]+"
URL_FORMS = "s3://NAME/PREFIX, gs://NAME/PREFIX, az://NAME/PREFIX or file:///PATH"


class BucketSettings:
    cordwood_bucket_url: Annotated[
        str | None,
        Is(Pattern(f"|{URL_PATTERN}", URL_FORMS), "The bucket to back up to, continuously."),
    ] = None
    cordwood_bucket_interval_ms: Annotated[
        int, Is(Long(10), "How often the bucket gains a point, if something has changed.")
    ] = 10_000
    cordwood_bucket_retention_ms: Annotated[
        int, Is(Long(0), "How far back a restore from the bucket can go.")
    ] = DAY_MS
    cordwood_bucket_cache_bytes: Annotated[
        int, Is(Long(16 * MIB), "Memory for tiered records that are being read.")
    ] = 32 * MIB
