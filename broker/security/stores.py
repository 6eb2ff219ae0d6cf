"""Loads key stores and trust stores. The content tells the format, whatever type is set."""

import os
import re
import shlex
import ssl
import tempfile
import textwrap
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple, Protocol

from broker.runtime.errors import StartupError
from broker.security.status import Validity

MAX_STORE_BYTES = 16 << 20

_JAVA_MAGICS = (b"\xfe\xed\xfe\xed", b"\xce\xce\xce\xce")  # JKS and JCEKS
_PEM_BLOCK = re.compile(r"-----BEGIN ([A-Z0-9 ]+)-----(.*?)-----END \1-----", re.DOTALL)


class StoreSettings(Protocol):
    """Where the `ssl.*` keys come from."""

    def text(self, key: str) -> str: ...

    def refusal(self, key: str, problem: str) -> StartupError: ...


class _Store(NamedTuple):
    """PEM blocks."""

    keys: list[str]
    certificates: list[str]


def load_identity(context: ssl.SSLContext, settings: StoreSettings) -> list[str]:
    """Returns the chain as PEM; none if no key store is configured. Raises StartupError."""
    source, chain_source = "ssl.keystore.key", "ssl.keystore.certificate.chain"
    if settings.text(source) or settings.text(chain_source):
        _refuse_both(settings, source, "ssl.keystore.location")
        keys = _from_pem(settings.text(source)).keys
        chain = _from_pem(settings.text(chain_source)).certificates
    elif settings.text("ssl.keystore.location"):
        source = chain_source = "ssl.keystore.location"
        keys, chain = _from_file(settings, "ssl.keystore")
    else:
        return []
    if len(keys) != 1:
        raise settings.refusal(source, f"must hold one private key, and holds {len(keys)}")
    if not chain:
        raise settings.refusal(chain_source, "holds no certificate")
    # With a password of None, OpenSSL would ask for one on the terminal.
    password = settings.text("ssl.key.password") or settings.text("ssl.keystore.password")
    try:
        with _as_file("".join(chain)) as chain_path, _as_file(keys[0]) as key_path:
            context.load_cert_chain(chain_path, key_path, lambda: password)
    except (OSError, ValueError) as error:
        reason = getattr(error, "reason", None)
        if reason in ("KEY_VALUES_MISMATCH", "NO_CERTIFICATE_ASSIGNED"):
            problem = "holds a key that does not belong to the first certificate"
        elif reason is None and "ENCRYPTED" in keys[0]:
            problem = "holds a key that ssl.key.password does not unlock"
        else:
            problem = f"holds a key or certificate that cannot be used: {reason_of(error)}"
        raise settings.refusal(source, problem) from None
    return chain


def validity_of(chain: list[str]) -> Validity:
    """Raises ValueError."""
    from cryptography import x509

    with warnings.catch_warnings(action="ignore"):  # about encodings that it reads all the same
        certificates = x509.load_pem_x509_certificates("".join(chain).encode())
        first = min(certificates, key=lambda each: each.not_valid_after_utc)
        subject = first.subject.rfc4514_string()
    return Validity(subject, first.not_valid_before_utc, first.not_valid_after_utc)


def load_trust(context: ssl.SSLContext, settings: StoreSettings) -> bool:
    """Returns whether a trust store is configured. Raises StartupError."""
    source = "ssl.truststore.certificates"
    if text := settings.text(source):
        _refuse_both(settings, source, "ssl.truststore.location")
        certificates = _from_pem(text).certificates
    elif settings.text(source := "ssl.truststore.location"):
        certificates = _from_file(settings, "ssl.truststore").certificates
    else:
        return False
    if not certificates:
        raise settings.refusal(source, "holds no certificate")
    try:
        context.load_verify_locations(cadata="".join(certificates))
    except (ssl.SSLError, TypeError):  # the latter for text that is not ASCII
        raise settings.refusal(source, "holds a damaged certificate") from None
    # As in Java, whatever is in the store is trusted, whether or not it is a root.
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    return True


def reason_of(error: Exception) -> str:
    """OpenSSL's complaint in words."""
    reason = getattr(error, "verify_message", None) or getattr(error, "reason", None)
    return str(reason or error).replace("_", " ").lower()


def _refuse_both(settings: StoreSettings, inline: str, location: str) -> None:
    if settings.text(location):
        raise settings.refusal(location, f"and {inline} are both set; keep one")


def _from_file(settings: StoreSettings, store: str) -> _Store:
    key = f"{store}.location"
    path = Path(os.path.expanduser(settings.text(key)))
    try:
        with path.open("rb") as file:
            data = file.read(MAX_STORE_BYTES + 1)
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise settings.refusal(key, f"names {path}, which cannot be read: {cause}") from None
    if len(data) > MAX_STORE_BYTES:
        raise settings.refusal(key, f"names {path}, which is over {MAX_STORE_BYTES >> 20} MiB")
    if data.startswith(_JAVA_MAGICS):
        old, new = shlex.quote(str(path)), shlex.quote(f"{path}.p12")
        command = f"keytool -importkeystore -srckeystore {old} -destkeystore {new}"
        problem = f"names a JKS file, which only Java reads. Convert it with `{command} "
        raise settings.refusal(key, problem + "-deststoretype PKCS12`")
    if b"-----BEGIN " in data:
        return _from_pem(data.decode(errors="replace"))
    try:
        return _from_pkcs12(data, settings.text(f"{store}.password"))
    except ValueError:
        problem = f"names {path}, which is neither PEM nor PKCS12 that {store}.password unlocks"
        raise settings.refusal(key, problem) from None


def _from_pem(text: str) -> _Store:
    """A setting or a variable loses its line breaks, or spells them out, so they are made anew."""
    store = _Store([], [])
    for label, body in _PEM_BLOCK.findall(re.sub(r"\\[nr]", "\n", text)):
        if ":" not in body:  # or else it has headers, which need their lines
            body = "\n".join(["", *textwrap.wrap("".join(body.split()), 64), ""])
        block = f"-----BEGIN {label}-----{body}-----END {label}-----\n"
        if label.endswith("PRIVATE KEY"):
            store.keys.append(block)
        elif label == "CERTIFICATE":
            store.certificates.append(block)
    return store


def _from_pkcs12(data: bytes, password: str) -> _Store:
    from cryptography.hazmat.primitives import serialization
    from cryptography.hazmat.primitives.serialization import pkcs12

    with warnings.catch_warnings(action="ignore"):  # about encodings that it reads all the same
        key, own, others = pkcs12.load_key_and_certificates(data, password.encode() or None)
    pem = serialization.Encoding.PEM
    store = _Store([], [each.public_bytes(pem).decode() for each in (own, *others) if each])
    if key:
        plain = serialization.NoEncryption()
        store.keys.append(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, plain).decode())
    return store


@contextmanager
def _as_file(text: str) -> Iterator[str]:
    """`ssl` takes keys only from a path. This file has no name, and on Linux it is on no disk."""
    create = getattr(os, "memfd_create", None)
    with os.fdopen(create("pem"), "w+b") if create else tempfile.TemporaryFile() as file:
        file.write(text.encode())
        file.seek(0)
        yield f"/dev/fd/{file.fileno()}"
