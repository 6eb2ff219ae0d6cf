"""What a client logs in with over SASL."""

from collections.abc import Callable
from dataclasses import dataclass, field

from broker.security.exchange import Login
from broker.security.oauthbearer import BearerLogin
from broker.security.plain import PlainLogin
from broker.security.scram import ScramLogin

MECHANISMS = ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER")


@dataclass(frozen=True)
class Credentials:
    mechanism: str
    user: str
    password: str = field(repr=False)

    def login(self) -> Login:
        """A new exchange, for one connection."""
        if self.mechanism == "PLAIN":
            return PlainLogin(self.user, self.password)
        return ScramLogin(self.mechanism, self.user, self.password)


@dataclass(frozen=True)
class TokenCredentials:
    token: Callable[[], str]  # asked at each login, since tokens are renewed
    mechanism = BearerLogin.mechanism

    def login(self) -> Login:
        return BearerLogin(self.token())
