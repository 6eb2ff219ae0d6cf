"""A certificate authority for tests, and its certificates in each format that a broker takes."""

import datetime
import ipaddress
import ssl
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, PrivateFormat, pkcs12

from harness.processes import LOOPBACK

PASSWORD = "store-s3cret"
_DAY = datetime.timedelta(days=1)


class Identity:
    """A key and its certificate. With no issuer, it is a root."""

    def __init__(
        self,
        folder: Path,
        subject: str | x509.Name,
        issuer: "Identity | None" = None,
        *,
        authority: bool = False,
        address: str = LOOPBACK,
        expired: bool = False,
        key_usage: bool = True,
    ) -> None:
        name = x509.Name.from_rfc4514_string(subject) if isinstance(subject, str) else subject
        serial, now = x509.random_serial_number(), datetime.datetime.now(datetime.UTC)
        self._stem = folder / f"{serial:x}"
        self.key = ec.generate_private_key(ec.SECP256R1())
        signer = issuer or self
        is_authority = authority or issuer is None
        uses = [True, False, False, False, False, is_authority, is_authority, False, False]
        public, signers = self.key.public_key(), signer.key.public_key()
        builder = (
            x509.CertificateBuilder()
            .subject_name(name)
            .issuer_name(issuer.certificate.subject if issuer else name)
            .public_key(public)
            .serial_number(serial)
            .not_valid_before(now - 2 * _DAY)
            .not_valid_after(now - _DAY if expired else now + _DAY)
            .add_extension(x509.BasicConstraints(is_authority, None), critical=True)
            .add_extension(x509.SubjectKeyIdentifier.from_public_key(public), False)
            .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(signers), False)
            .add_extension(
                x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address(address))]), False
            )
        )
        if key_usage:
            builder = builder.add_extension(x509.KeyUsage(*uses), critical=True)
        self.certificate: x509.Certificate = builder.sign(signer.key, hashes.SHA256())
        self.chain: list[x509.Certificate] = [self.certificate, *(issuer.chain if issuer else ())]

    def issue(self, subject: str | x509.Name, **options) -> "Identity":
        return Identity(self._stem.parent, subject, self, **options)

    def key_text(self, password: str | None = None) -> str:
        return self.key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, _lock(password)).decode()

    @property
    def chain_text(self) -> str:
        return "".join(each.public_bytes(Encoding.PEM).decode() for each in self.chain)

    @property
    def chain_file(self) -> str:
        return self._write(".crt", self.chain_text.encode())

    def pem_file(self, password: str | None = None) -> str:
        """The key and the chain."""
        text = self.key_text(password) + self.chain_text
        return self._write(".locked.pem" if password else ".pem", text.encode())

    def pkcs12_file(self) -> str:
        """Locked with PASSWORD."""
        parts = b"own", self.key, self.certificate, self.chain[1:], _lock(PASSWORD)
        return self._write(".p12", pkcs12.serialize_key_and_certificates(*parts))

    def client_context(self, shown: "Identity | None" = None) -> ssl.SSLContext:
        """For a client that trusts this authority."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.load_verify_locations(cadata=self.chain_text)
        if shown:
            context.load_cert_chain(shown.pem_file())
        return context

    def _write(self, suffix: str, data: bytes) -> str:
        path = self._stem.with_suffix(suffix)
        path.write_bytes(data)
        return str(path)


def _lock(password: str | None) -> serialization.KeySerializationEncryption:
    if password is None:
        return serialization.NoEncryption()
    return serialization.BestAvailableEncryption(password.encode())
