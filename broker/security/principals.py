"""How a client's certificate becomes a principal."""

import re
from typing import NamedTuple

from cryptography import x509

from broker.security.exchange import AuthenticationFailed

# The attributes that Java knows by name. It writes any other as its OID and its bytes in hex.
_KEYWORDS = frozenset(["CN", "L", "ST", "O", "OU", "C", "STREET", "DC", "UID"])
_PART = r"((?:\\.|[^\\/])*+)"
_RULE = re.compile(rf"\s*(?:DEFAULT|RULE:{_PART}/{_PART}/([LU]?)/?)\s*(?:,\s*|\Z)")
_IN_REPLACEMENT = re.compile(r"\\(.)|\$(\d+)")


class _Rule(NamedTuple):
    pattern: re.Pattern[str]
    replacement: str
    case: str

    def apply(self, subject: str) -> str:
        name = self.pattern.sub(self._expand, subject)
        return {"L": name.lower(), "U": name.upper()}.get(self.case, name)

    def _expand(self, match: re.Match[str]) -> str:
        def part(found: re.Match[str]) -> str:
            escaped, digits = found.groups()
            # As in Java, `$12` is group 1 and a "2" unless there are twelve groups.
            for length in range(len(digits or ""), 0, -1):
                if (group := int(digits[:length])) <= self.pattern.groups:
                    return (match[group] or "") + str(digits[length:])
            return escaped or found[0]

        return _IN_REPLACEMENT.sub(part, self.replacement)


_DEFAULT = _Rule(re.compile(r"(?s)\A.*\Z"), "$0", "")


class PrincipalMapper:
    def __init__(self, rules: str) -> None:
        """`rules` is as `ssl.principal.mapping.rules` takes them. Raises ValueError."""
        self._rules: list[_Rule] = []
        rest = rules.strip() or "DEFAULT"
        while rest:
            if not (rule := _RULE.match(rest)):
                raise ValueError(f"must go on with DEFAULT or RULE:pattern/name/, not {rest!r}")
            pattern, replacement, case = rule.groups()
            self._rules.append(
                _DEFAULT if pattern is None else _Rule(_compiled(pattern), replacement, case)
            )
            rest = rest[rule.end() :]

    def principal_of(self, certificate: bytes) -> str:
        """Raises AuthenticationFailed."""
        try:
            subject = subject_of(certificate)
        except (ValueError, TypeError, x509.InvalidVersion) as error:
            raise AuthenticationFailed(f"its certificate cannot be read: {error}") from None
        return f"User:{self.name_for(subject)}"

    def name_for(self, subject: str) -> str:
        for rule in self._rules:
            if rule.pattern.fullmatch(subject):
                return rule.apply(subject)
        raise AuthenticationFailed(f"none of ssl.principal.mapping.rules fits {subject[:500]}")


def subject_of(certificate: bytes) -> str:
    """The subject of a DER certificate, spelled as by Java's `X500Principal.getName()`."""
    names = reversed(x509.load_der_x509_certificate(certificate).subject.rdns)
    return ",".join("+".join(map(_spelled, name)) for name in names)


def _spelled(attribute: "x509.NameAttribute[str | bytes]") -> str:
    keyword, value = attribute.rfc4514_attribute_name, attribute.value
    if keyword in _KEYWORDS and isinstance(value, str):
        escaped = re.sub(r'[,=+<>#;"\\]', r"\\\g<0>", value).replace("\0", r"\00")
        edges = r"\A[ \r]+|(?<![ \r])[ \r]+\Z"
        return keyword + "=" + re.sub(edges, lambda run: "\\" + "\\".join(run[0]), escaped)
    encoded = x509.Name([attribute]).public_bytes()
    for _ in ("name", "set", "attribute"):  # step inside each, past its tag and length
        encoded = encoded[2 + (encoded[1] - 0x80 if encoded[1] > 0x80 else 0) :]
    after_oid = encoded[2 + encoded[1] :]
    return f"{attribute.oid.dotted_string}=#{after_oid.hex()}"


def _compiled(pattern: str) -> re.Pattern[str]:
    try:
        if "&&" in pattern:  # Python would take Java's intersection for two more characters
            raise re.error("&& is not supported")
        return re.compile(pattern, re.ASCII)
    except re.error as error:
        raise ValueError(f"has the pattern {pattern!r}, which cannot be used: {error}") from None
