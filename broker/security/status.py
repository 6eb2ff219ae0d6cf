"""What an operator watches: failed logins, refusals by ACLs, and when certificates expire."""

from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import structlog

from broker.runtime.health import Reason
from broker.security.access import Operation, Resource

log = structlog.get_logger()

ADMIN_PORT = "admin"  # as a listener's name; those of Kafka listeners are in capitals
WARNING_INTERVAL_MS = 3_600_000
WARNING_PERIOD = timedelta(days=14)


class Validity(NamedTuple):
    """Of the certificate that is the first of its chain to expire."""

    subject: str
    starts: datetime
    ends: datetime


class SecurityStatus:
    def __init__(self) -> None:
        self.failed_logins = Counter[tuple[str, str]]()  # by listener and mechanism
        self.refusals = Counter[tuple[Resource, Operation]]()
        self.certificates: dict[str, Validity] = {}  # by listener

    def note_certificate(self, listener: str, validity: Validity) -> None:
        self.certificates[listener] = validity
        _warn(listener, validity)

    def reasons(self) -> Iterator[Reason]:
        for listener, each in self.certificates.items():
            if each.ends < datetime.now(UTC):
                yield Reason(
                    "certificate_expired",
                    f"The certificate {each.subject} of the listener {listener} expired at "
                    f"{each.ends:%Y-%m-%d %H:%M} UTC. Replace it; that takes no restart.",
                )

    async def warn_of_expiry(self) -> None:
        for listener, validity in self.certificates.items():
            _warn(listener, validity)


def _warn(listener: str, validity: Validity) -> None:
    subject, starts, ends = validity
    facts = {"listener": listener, "subject": subject, "expiry": ends.isoformat()}
    left = ends - datetime.now(UTC)
    if left < timedelta(0):
        log.error("certificate expired", **facts)
    elif left < min(WARNING_PERIOD, (ends - starts) / 4):  # some are made to last only days
        log.warning("certificate expires soon", **facts)
