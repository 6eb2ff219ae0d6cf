from datetime import UTC, datetime, timedelta

import pytest
from structlog.testing import capture_logs

from broker.security.status import SecurityStatus, Validity


@pytest.mark.parametrize(
    ("age", "left", "said"),
    [
        (300, 65, []),
        (80, 10, ["certificate expires soon"]),
        (1, 5, []),
        (5, 1, ["certificate expires soon"]),
        (90, -1, ["certificate expired"]),
    ],
)
async def test_warnings_of_expiry_are_repeated(age, left, said):
    now, status = datetime.now(UTC), SecurityStatus()
    with capture_logs() as logged:
        status.note_certificate(
            "SSL", Validity("CN=a", now - timedelta(age), now + timedelta(left))
        )
        await status.warn_of_expiry()
    assert [each["event"] for each in logged] == said * 2
    assert any(status.reasons()) == (left < 0)
