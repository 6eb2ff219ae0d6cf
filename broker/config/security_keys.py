"""Which settings are about security, which listeners each bears on, and which ask for nothing."""

import re

from broker.config.docker_images import is_image_key
from broker.config.settings import DECLARED, Settings

_PREFIXED = r"(listener\.name\..+?\.)((?:ssl|sasl|principal|connections|max|num)\..+)"
_FOR_TLS = r"(ssl|tls)\..*"
_FOR_SASL = r"(sasl|delegation\.token|java\.security)\..*|connections\.max\.reauth\.ms"
_FOR_ALL = r"(authorizer|principal\.builder|security|listener\.name)\..*|.*\.policy\.class\.name"

_OAUTH_CLASS = r"org\.apache\.kafka\.common\.security\.oauthbearer\.(secured\.)?"

# With these values, a key that we do not declare asks for nothing that we would fail to give.
_HARMLESS = {
    r"principal\.builder\.class": r".*\.DefaultKafkaPrincipalBuilder",
    r"ssl\.(key|trust)manager\.algorithm": "SunX509|PKIX",
    r"ssl\.protocol": r"SSL|TLS(v1\.[23])?",
    r"ssl\.(secure\.random\.implementation|allow\.(dn|san)\.changes)": ".*",
    r"sasl\.mechanism\.controller\.protocol": ".*",
    # A client's keys, which a Kafka broker passes over too.
    r"security\.protocol|sasl\.mechanism": ".*",
    # Kafka's own ways to validate a signed token, which is what we do.
    r"sasl\.server\.callback\.handler\.class": f"{_OAUTH_CLASS}OAuthBearerValidatorCallbackHandler",
    r"sasl\.oauthbearer\.jwt\.validator\.class": f"{_OAUTH_CLASS}(Broker|Default)JwtValidator",
    r"sasl\.oauthbearer\.(jwks\.endpoint\.retry\..*|scope\.claim\.name)": ".*",
    # How a Kafka broker gets a token of its own.
    r"sasl\.login\.callback\.handler\.class": f"{_OAUTH_CLASS}OAuthBearerLoginCallbackHandler",
    r"sasl\.oauthbearer\.(token\.endpoint\.url|scope|header\.urlencode)": ".*",
    r"sasl\.oauthbearer\.(assertion|client\.credentials|jwt\.retriever)\..*": ".*",
    # These tune features that stop start-up where they are turned on.
    r"sasl\.(kerberos|login\.(refresh|retry|connect|read))\..*": ".*",
    r"delegation\.token\..*\.ms": ".*",
}


def is_about_security(key: str) -> bool:
    return bool(re.fullmatch(f"{_FOR_TLS}|{_FOR_SASL}|{_FOR_ALL}", key)) or is_image_key(key)


def is_harmless(key: str, text: str) -> bool:
    """For a key about security that is not declared. An empty value asks for nothing."""
    if not text:
        return bool(re.fullmatch(r"[\w.-]+", key))  # or else the value is stuck to the key
    return any(re.fullmatch(k, key) and re.fullmatch(v, text) for k, v in _HARMLESS.items())


def split_prefix(name: str) -> tuple[str, str]:
    """The `listener.name.X.` that a name may start with, and the key after it."""
    match = re.fullmatch(_PREFIXED, name)
    return (match[1], match[2]) if match else ("", name)


def is_for(prefix: str, listener_name: str) -> bool:
    return prefix.startswith(f"listener.name.{listener_name.lower()}.")


def proper_name(name: str, settings: Settings) -> str:
    """A variable often has a plain `_`, read as a dot, for the `_` or `-` in a listener's name."""
    name = re.sub(r"\.scram[._]sha[._](256|512)\.", r".scram-sha-\1.", name.lower())
    spellings = [name]
    for listener in sorted(_listener_names(settings), key=len, reverse=True):
        loosely = re.sub(r"[._-]", "[._-]", f"listener.name.{listener}.")
        spellings.append(re.sub(f"^{loosely}", f"listener.name.{listener}.", name))
    for spelling in spellings:
        prefix, key = split_prefix(spelling)
        if key in DECLARED and any(is_for(prefix, each) for each in _listener_names(settings)):
            return spelling
    return next((spelling for spelling in spellings if spelling != name), name)


def turns_on_oauth(name: str, text: str) -> bool:
    return name.endswith("sasl.enabled.mechanisms") and "OAUTHBEARER" in text.upper()


def bears_on_a_listener(name: str, settings: Settings, has_oauth: bool) -> bool:
    """False for a leftover, which would change nothing on the listeners in use."""
    prefix, key = split_prefix(name)
    endpoints = settings.endpoints
    if prefix.endswith(".gssapi."):  # refused where it is turned on
        return False
    if not has_oauth and (prefix.endswith(".oauthbearer.") or key.startswith("sasl.oauthbearer.")):
        return False
    # A name that is nowhere else in the settings may be a slip for that of any listener.
    if any(is_for(prefix, each) for each in _listener_names(settings)):
        endpoints = [each for each in endpoints if is_for(prefix, each.name)]
    if re.fullmatch(_FOR_TLS, key):
        return any(each.has_tls for each in endpoints)
    if re.fullmatch(_FOR_SASL, key):
        return any(each.has_sasl for each in endpoints)
    return bool(endpoints)


def _listener_names(settings: Settings) -> set[str]:
    """Also those that are not opened."""
    names = [each.name for each in settings.listeners]
    if "listener_security_protocol_map" in settings.model_fields_set:
        names += re.findall(r"([\w.-]+)\s*:", settings.listener_security_protocol_map)
    return {name.lower() for name in (*names, *settings.controller_listener_names)}
