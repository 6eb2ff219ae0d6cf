import hashlib
import hmac
import random
from base64 import b64encode

import pytest

from broker.security.exchange import AuthenticationFailed
from broker.security.scram import ScramCheck, ScramLogin, new_credential

MECHANISM = "SCRAM-SHA-256"
CREDENTIAL = new_credential("user", MECHANISM, "pencil")
SALTED = hashlib.pbkdf2_hmac("sha256", b"pencil", CREDENTIAL.salt, CREDENTIAL.iterations)


def new_check(users=None):
    return ScramCheck(MECHANISM, (users or {"user": CREDENTIAL}).get)


def final_token(check, nonce_for=lambda nonce: nonce):
    """By the RFC, with none of the product's code."""
    offer = check.step(b"n,,n=user,r=mine")
    final = b"c=biws,r=" + nonce_for(offer.split(b",")[0].removeprefix(b"r="))
    key = hmac.digest(SALTED, b"Client Key", "sha256")
    signed = b",".join([b"n=user,r=mine", offer, final])
    mask = hmac.digest(hashlib.sha256(key).digest(), signed, "sha256")
    return final + b",p=" + b64encode(bytes(a ^ b for a, b in zip(key, mask, strict=True)))


@pytest.mark.parametrize("again", [b"", b"mine"], ids=["by the book", "old librdkafka"])
def test_the_right_proof_passes(again):
    check = new_check()
    token = final_token(check, lambda nonce: again + nonce)
    assert not check.passed
    assert check.step(token).startswith(b"v=") and check.passed


def test_a_proof_is_good_for_one_challenge():
    check = new_check()
    with pytest.raises(AuthenticationFailed):
        check.step(final_token(check, lambda nonce: nonce[:-1]))
    replayed, check = final_token(new_check()), new_check()
    final_token(check)
    with pytest.raises(AuthenticationFailed):
        check.step(replayed)


def test_a_user_removed_in_mid_login_stays_out():
    users = {"user": CREDENTIAL}
    token = final_token(check := new_check(users))
    users.clear()
    with pytest.raises(AuthenticationFailed):
        check.step(token)


@pytest.mark.parametrize(
    "token",
    [
        b"",
        b"n,a=admin,n=user,r=x",
        b"p=tls-unique,,n=user,r=x",
        b"n,,n=user,r=x,tokenauth=true",
        b"n,,n=\xff,r=x",
        b"n,,n=user,r=x" + b",a=b" * 100_000 + b",",
    ],
    ids=range(6),
)
def test_first_tokens_that_are_refused(token):
    with pytest.raises(AuthenticationFailed):
        new_check().step(token)


def test_a_damaged_proof_never_passes():
    draw = random.Random(seed := 5802)
    print("seed", seed)
    for _ in range(500):
        token = bytearray(final_token(check := new_check()))
        position = draw.randrange(len(token) - 2)  # base64 ignores some bits of the last letter
        if draw.random() < 0.5:
            del token[position : position + draw.randint(1, 8)]
        else:
            token[position] ^= draw.randint(1, 255)
        with pytest.raises(AuthenticationFailed):
            check.step(bytes(token))
        assert not check.passed


@pytest.mark.parametrize(
    ("step", "old", "new"),
    [
        (0, b"r=", b"r=x"),
        (0, b"i=4096", b"i=1"),
        (0, b"i=4096", b"i=999999999"),
        (1, b"v=", b"v=A"),
    ],
)
def test_a_login_does_not_trust_an_impostor(step, old, new):
    login, check, challenge = ScramLogin(MECHANISM, "user", "pencil"), new_check(), b""
    for _ in range(step + 1):
        challenge = check.step(login.step(challenge))
    with pytest.raises(AuthenticationFailed):
        login.step(challenge.replace(old, new))
