"""Key sets as issuers publish them, and the settings for OAuth."""

import asyncio
import json
import ssl

import jwt
import pytest
from cryptography.hazmat.primitives.asymmetric import ed25519, rsa
from jwt.algorithms import OKPAlgorithm, RSAAlgorithm
from structlog.testing import capture_logs

from broker.config.reloading import Reloader
from broker.runtime.errors import StartupError
from broker.runtime.workers import Workers
from broker.security import jwks
from broker.security.exchange import AuthenticationFailed
from broker.security.listener_settings import ListenerSettings
from broker.security.sasl import Sasl
from harness.issuer import MODULE, VALIDATOR, Issuer

URL = "sasl.oauthbearer.jwks.endpoint.url"
OWN = "listener.name.sasl_plaintext.oauthbearer."


@pytest.fixture
def issuer(tmp_path):
    return Issuer(tmp_path)


@pytest.fixture
async def validator(configure, issuer, monkeypatch):
    """`validator(settings)` gives a function that validates a token."""
    monkeypatch.setattr(jwks, "MIN_PAUSE_SECONDS", 0.01)
    workers = Workers()

    def started(settings):
        given = issuer.settings() | {"sasl.enabled.mechanisms": "OAUTHBEARER"} | settings
        static, endpoint = configure("SASL_PLAINTEXT", given)
        tokens = Sasl(ListenerSettings(static, endpoint)).tokens
        tokens.start(workers, Reloader(static, lambda: static))
        return tokens.validate

    yield started
    await workers.stop()


async def test_the_user_claim_and_the_skew(validator, issuer):
    validate = validator({"sasl.oauthbearer.sub.claim.name": "client_id"})
    claims = issuer.claims(seconds=-5, client_id="shop")
    bearer = await validate(issuer.token(**claims))
    assert (bearer.principal, bearer.expires) == ("User:shop", claims["exp"])
    for odd in ({}, {"client_id": 7}, {"client_id": "a\nb"}):
        with pytest.raises(AuthenticationFailed, match="client_id claim names no user"):
            await validate(issuer.token(**odd))
    for expiry in ("soon", [], float("inf"), float("nan")):
        with pytest.raises(AuthenticationFailed):
            await validate(issuer.token(client_id="shop", exp=expiry))


async def test_a_token_for_some_audience_needs_the_broker_to_expect_it(validator, issuer):
    validate = validator({"sasl.oauthbearer.expected.audience": ""})
    assert await validate(issuer.token(aud=None))
    with pytest.raises(AuthenticationFailed, match="audience"):
        await validate(issuer.token())


async def test_kinds_of_key(validator, issuer):
    signing, encrypting = (rsa.generate_private_key(65537, 2048) for _ in range(2))
    edwards = ed25519.Ed25519PrivateKey.generate()
    keys = [
        {"kty": "future"},
        {"kty": "oct", "k": "c3Nzc3Nzc3Nzc3Nzc3Nzc3Nzc3Nzc3Nzc3Nzc3Nzc3M"},
        RSAAlgorithm.to_jwk(encrypting.public_key(), as_dict=True) | {"use": "enc"},
        RSAAlgorithm.to_jwk(signing.public_key(), as_dict=True),
        OKPAlgorithm.to_jwk(edwards.public_key(), as_dict=True),
    ]
    issuer.file.write_text(json.dumps({"keys": keys}), "utf-8-sig")
    validate = validator({})
    for key, algorithm in ((signing, "RS256"), (signing, "PS512"), (edwards, "EdDSA")):
        assert await validate(jwt.encode(issuer.claims(), key, algorithm))
    for key, algorithm in ((encrypting, "RS256"), ("s" * 32, "HS256")):
        with pytest.raises(AuthenticationFailed):
            await validate(jwt.encode(issuer.claims(), key, algorithm))


async def test_unknown_keys_share_a_fetch_and_a_bad_answer_changes_nothing(
    validator, issuer, tmp_path
):
    stranger = Issuer(tmp_path).token()
    with issuer.serving() as url, capture_logs() as logged:
        validate = validator({URL: url})
        assert await validate(issuer.token())
        issuer.file.write_text("<html>")
        before = issuer.fetches
        tries = await asyncio.gather(
            *(validate(stranger) for _ in range(50)), return_exceptions=True
        )
        assert {type(each) for each in tries} == {AuthenticationFailed}
        assert 1 <= issuer.fetches - before <= 2  # the one at the start may come late
        assert await validate(issuer.token())
    assert ["key set" in each["cause"] for each in logged if each["log_level"] == "error"] == [True]


async def test_an_https_issuer_must_be_trusted(validator, issuer, authority):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(authority.issue("CN=issuer").pem_file())
    trusting = {
        f"{OWN}sasl.jaas.config": f'{MODULE} ssl.truststore.location="{authority.chain_file}";'
    }
    with issuer.serving(context) as url:
        assert await validator({URL: url} | trusting)(issuer.token())
        with pytest.raises(AuthenticationFailed):
            await validator({URL: url})(issuer.token())


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({URL: ""}, "must be set for OAUTHBEARER"),
        ({URL: "keys.json"}, "must start with https://"),
        ({URL: "file://keys.json"}, "file:/PATH"),
        ({URL: "file:/no/such/file"}, "No such file"),
        ({URL: f"file:{__file__}"}, "does not give a key set"),
        ({"sasl.oauthbearer.expected.isuer": "a"}, "cannot honour"),
        ({f"{OWN}sasl.oauthbearer.clock.skew.seconds": "long"}, "whole number"),
        ({f"{OWN}sasl.server.callback.handler.class": "com.example.Own"}, "cannot honour"),
        ({"sasl.oauthbearer.jwt.validator.class": VALIDATOR + "2"}, "cannot honour"),
    ],
)
async def test_settings_that_stop_the_start(validator, settings, complaint):
    with pytest.raises(StartupError, match=complaint):
        validator(settings)


async def test_a_missing_extra_stops_the_start(validator, monkeypatch):
    monkeypatch.setattr("cordwood._extras.install_line", {"oauth": "pip install PyJWT"}.get)
    with pytest.raises(StartupError, match=r"OAUTHBEARER .* needs the extra cordwood\[oauth\]"):
        validator({})
