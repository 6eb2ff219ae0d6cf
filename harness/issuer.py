"""An OAuth issuer for tests: signs tokens, and publishes its keys in a file and on loopback."""

import json
import ssl
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import jwt
from cryptography.hazmat.primitives.asymmetric import ec
from jwt.algorithms import ECAlgorithm

from harness.client import unique_name
from harness.processes import LOOPBACK

AUDIENCE, NAME = "kafka", "https://issuer.example"
MODULE = "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required"
VALIDATOR = "org.apache.kafka.common.security.oauthbearer.OAuthBearerValidatorCallbackHandler"


class Issuer:
    def __init__(self, folder: Path) -> None:
        self.file = folder / f"{unique_name('keys')}.json"
        self.fetches = 0
        self.rotate()

    def rotate(self) -> None:
        """A new key takes the place of the old."""
        self.key, self.key_id = ec.generate_private_key(ec.SECP256R1()), unique_name("key")
        public = ECAlgorithm.to_jwk(self.key.public_key(), as_dict=True)
        self.file.write_text(json.dumps({"keys": [public | {"kid": self.key_id, "use": "sig"}]}))

    def claims(self, user: object = "alice", seconds: int = 600, **others: object) -> dict:
        """One that is None is left out."""
        now = int(time.time())
        usual = {"sub": user, "aud": AUDIENCE, "iss": NAME, "iat": now, "exp": now + seconds}
        return {name: value for name, value in (usual | others).items() if value is not None}

    def token(self, user: object = "alice", seconds: int = 600, **others: object) -> str:
        claims = self.claims(user, seconds, **others)
        return jwt.encode(claims, self.key, "ES256", {"kid": self.key_id})

    def settings(self, url: str | None = None) -> dict[str, str]:
        return {
            "sasl.oauthbearer.jwks.endpoint.url": url or self.file.as_uri(),
            "sasl.oauthbearer.expected.audience": f"another,{AUDIENCE}",
            "sasl.oauthbearer.expected.issuer": NAME,
        }

    @contextmanager
    def serving(self, tls: ssl.SSLContext | None = None) -> Iterator[str]:
        """Gives the URL of the keys."""
        issuer = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                issuer.fetches += 1
                self.send_response(200)
                self.end_headers()
                self.wfile.write(issuer.file.read_bytes())

            def log_message(self, *_: object) -> None:
                pass

        with HTTPServer((LOOPBACK, 0), Handler) as server:
            if tls:
                server.socket = tls.wrap_socket(server.socket, server_side=True)
            threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
            try:
                yield f"{'https' if tls else 'http'}://{LOOPBACK}:{server.server_port}/keys"
            finally:
                server.shutdown()
