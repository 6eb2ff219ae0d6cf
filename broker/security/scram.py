"""SASL SCRAM (RFC 5802) as Kafka speaks it: no channel binding, and passwords as plain UTF-8."""

import binascii
import hashlib
import hmac
import re
import secrets
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterator

from broker.security.exchange import AuthenticationFailed, refuse_impersonation, unescaped
from broker.security.tables import Credential

MIN_ITERATIONS = 4096
MAX_ITERATIONS = 16384
SALT_BYTES = 24
MAX_SALT_BYTES = 1024

_HASHES = {"SCRAM-SHA-256": "sha256", "SCRAM-SHA-512": "sha512"}
_NAME = rb"((?:[^\0,=]|=2C|=3D)++)"
_NONCE = rb"([!-+\--~]++)"
_BASE64 = rb"([A-Za-z0-9+/=]*+)"
_EXTENSIONS = rb"((?:,[A-Za-z]++=[^\0,]++)*)"
_CLIENT_FIRST = re.compile(rb"n,(?:a=%b)?,(n=%b,r=%b%b)" % (_NAME, _NAME, _NONCE, _EXTENSIONS))
_SERVER_FIRST = re.compile(rb"r=%b,s=%b,i=(\d{1,9})%b" % (_NONCE, _BASE64, _EXTENSIONS))
_CLIENT_FINAL = re.compile(rb"(c=%b,r=%b%b),p=%b" % (_BASE64, _NONCE, _EXTENSIONS, _BASE64))


def credential_from(
    user: str, mechanism: str, salt: bytes, iterations: int, salted_password: bytes
) -> Credential:
    name = _HASHES[mechanism]
    stored_key = hashlib.new(name, _client_key(mechanism, salted_password)).digest()
    server_key = hmac.digest(salted_password, b"Server Key", name)
    return Credential(user, mechanism, salt, iterations, stored_key, server_key)


def new_credential(user: str, mechanism: str, password: str) -> Credential:
    salt = secrets.token_bytes(SALT_BYTES)
    salted = salt_password(mechanism, password, salt, MIN_ITERATIONS)
    return credential_from(user, mechanism, salt, MIN_ITERATIONS, salted)


class ScramLogin:
    def __init__(self, mechanism: str, user: str, password: str) -> None:
        self.mechanism = mechanism
        self._challenge = b""
        self._tokens = self._exchange(user, password)

    def step(self, challenge: bytes) -> bytes | None:
        self._challenge = challenge
        return next(self._tokens, None)

    def _exchange(self, user: str, password: str) -> Iterator[bytes]:
        own_nonce = _new_nonce()
        name = user.replace("=", "=3D").replace(",", "=2C").encode()
        first = b"n=%b,r=%b" % (name, own_nonce)
        yield b"n,," + first

        offer = _SERVER_FIRST.fullmatch(self._challenge)
        if not offer or not offer[1].startswith(own_nonce):
            raise AuthenticationFailed("the broker's SCRAM challenge does not continue ours")
        salt, iterations = _decoded(offer[2]), int(offer[3])
        if not MIN_ITERATIONS <= iterations <= MAX_ITERATIONS:
            raise AuthenticationFailed(f"the broker asks for {iterations} SCRAM iterations")
        salted = salt_password(self.mechanism, password, salt, iterations)
        credential = credential_from(user, self.mechanism, salt, iterations, salted)
        final = b"c=biws,r=" + offer[1]
        mask, verifier = _signatures(credential, first, offer[0], final)
        yield final + b",p=" + b64encode(_xor(_client_key(self.mechanism, salted), mask))

        if not hmac.compare_digest(self._challenge.partition(b",")[0], verifier):
            raise AuthenticationFailed("the broker did not prove that it knows the password")


class ScramCheck:
    expires = None

    def __init__(self, mechanism: str, find: Callable[[str], Credential | None]) -> None:
        self._mechanism = mechanism
        self._find = find
        self._nonce = _new_nonce()
        self._credential: Credential | None = None
        self._messages: tuple[bytes, ...] = ()
        self.user: str | None = None
        self.passed = False

    def step(self, token: bytes) -> bytes:
        return self._verify(self._credential, token) if self._credential else self._challenge(token)

    def _challenge(self, token: bytes) -> bytes:
        if not (message := _CLIENT_FIRST.fullmatch(token)):
            raise self._failure()
        authorization_id, first, name, nonce, extensions = message.groups(b"")
        credential = self._find(unescaped(name))
        if credential is None or b",tokenauth=true" in extensions.lower():
            raise self._failure()
        self.user = credential.user
        refuse_impersonation(credential.user, unescaped(authorization_id))
        self._nonce = nonce + self._nonce
        offer = b"r=%b,s=%b,i=%d" % (self._nonce, b64encode(credential.salt), credential.iterations)
        self._credential, self._messages = credential, (first, offer)
        return offer

    def _verify(self, credential: Credential, token: bytes) -> bytes:
        message = _CLIENT_FINAL.fullmatch(token)
        # librdkafka before 2.6.1 puts its own nonce in front of the combined one again.
        if not message or not message[3].endswith(self._nonce):
            raise self._failure()
        mask, verifier = _signatures(credential, *self._messages, message[1])
        proof = _decoded(message[5])
        if len(proof) != len(mask):
            raise self._failure()
        stored_key = hashlib.new(_HASHES[self._mechanism], _xor(proof, mask)).digest()
        # The user may have been removed, or given a new password, since the challenge.
        current = self._find(credential.user) == credential
        if not (hmac.compare_digest(stored_key, credential.stored_key) and current):
            raise self._failure()
        self.passed = True
        return verifier

    def _failure(self) -> AuthenticationFailed:
        return AuthenticationFailed(
            "Authentication failed during authentication due to invalid credentials "
            f"with SASL mechanism {self._mechanism}"
        )


def salt_password(mechanism: str, password: str, salt: bytes, iterations: int) -> bytes:
    return hashlib.pbkdf2_hmac(_HASHES[mechanism], password.encode(), salt, iterations)


def _client_key(mechanism: str, salted_password: bytes) -> bytes:
    return hmac.digest(salted_password, b"Client Key", _HASHES[mechanism])


def _signatures(credential: Credential, *messages: bytes) -> tuple[bytes, bytes]:
    """What hides the client's key in its proof, and the broker's last message."""
    name, signed = _HASHES[credential.mechanism], b",".join(messages)
    verifier = b"v=" + b64encode(hmac.digest(credential.server_key, signed, name))
    return hmac.digest(credential.stored_key, signed, name), verifier


def _xor(left: bytes, right: bytes) -> bytes:
    return bytes(a ^ b for a, b in zip(left, right, strict=True))


def _new_nonce() -> bytes:
    return secrets.token_hex(16).encode()


def _decoded(text: bytes) -> bytes:
    """Empty, and so of no use, if it is not base64."""
    try:
        return b64decode(text, validate=True)
    except binascii.Error:
        return b""
