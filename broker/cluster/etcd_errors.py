"""How a call to etcd can fail, in words that say what to do about it."""

import ssl

import aiohttp

from broker.metadata.store import StoreUnavailable
from protocol.errors import ErrorCode

NO_LEADER = "etcdserver: no leader"
COMPACTED = "required revision has been compacted"
OUT_OF_SPACE = "database space exceeded"

_NO_GATEWAY = (
    "it serves no JSON gateway under /v3: use its client URL, and start it with "
    "--enable-grpc-gateway (`enable-grpc-gateway: true` if it has a configuration file)"
)
# By a part of etcd's own answer.
_ADVICE = {
    OUT_OF_SPACE: (
        "it is out of space, and its NOSPACE alarm stops every write: run `etcdctl compact`, "
        "`etcdctl defrag` and `etcdctl alarm disarm`, and give it --auto-compaction-retention"
    ),
    "CommonName of client": (
        "with authentication on, its gateway refuses a client certificate that has a common name: "
        "give cordwood.etcd.cert.file one without a CN, and log in with cordwood.etcd.username"
    ),
    "authentication is not enabled": (
        "cordwood.etcd.username is set, but its authentication is off: "
        "run `etcdctl auth enable`, or remove the setting"
    ),
    "invalid user ID or password": (
        "invalid user ID or password in cordwood.etcd.username and cordwood.etcd.password"
    ),
    "user name is empty": "its authentication is on, so set cordwood.etcd.username",
    "permission denied": (
        "permission denied: cordwood.etcd.username must name a user who may read and write "
        "every key under cordwood.etcd.prefix"
    ),
    "HTTP request to an HTTPS server": "it speaks TLS, so its endpoint must start with https://",
}


class EtcdUnavailable(StoreUnavailable):
    """A write that ends this way may or may not have been made."""

    def __init__(self, message: str, reason: str | None = None) -> None:
        super().__init__(message, ErrorCode.REQUEST_TIMED_OUT, reason)


class EtcdRefused(EtcdUnavailable):
    """Waiting will not help: somebody has to change etcd, or this broker's settings."""


def from_answer(endpoint: str, text: str, status: int = 200) -> EtcdUnavailable:
    advice = next((advice for words, advice in _ADVICE.items() if words in text), None)
    if advice is None and status == 404 and "etcdserver" not in text:
        advice = _NO_GATEWAY
    if advice is None:
        return EtcdUnavailable(f"etcd at {endpoint}: {text.strip()[:200] or status}")
    reason = "etcd is out of space" if OUT_OF_SPACE in text else None
    return EtcdRefused(f"etcd at {endpoint}: {advice}", reason)


def from_exception(endpoint: str, error: Exception) -> EtcdUnavailable:
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        cause = getattr(error.certificate_error, "verify_message", error.certificate_error)
        return EtcdRefused(
            f"etcd at {endpoint}: its certificate is not accepted ({cause}): it must name that "
            "host, and come from an authority in cordwood.etcd.ca.file"
        )
    if isinstance(tls := error.__cause__, ssl.SSLError) and "CERTIFICATE" in str(tls.reason):
        return EtcdRefused(
            f"etcd at {endpoint}: it wants a client certificate that it trusts ({tls.reason}): "
            "see cordwood.etcd.cert.file"
        )
    return EtcdUnavailable(f"etcd at {endpoint}: {str(error) or 'no answer in time'}")
