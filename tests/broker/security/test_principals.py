import pytest

from broker.security.exchange import AuthenticationFailed
from broker.security.principals import PrincipalMapper

SUBJECT = "CN=Duke,OU=a/b,O=Sun"


@pytest.mark.parametrize(
    ("rules", "name"),
    [
        ("", SUBJECT),
        ("RULE:^CN=(.*?),.*$/$1/U", "DUKE"),
        ("RULE:CN=Duke/x/, DEFAULT", SUBJECT),
        ("RULE:^O=.*/x/,\n  RULE:^CN=(\\w{1,9}),OU=a\\/(b).*/$2\\/$1/L,", "b/duke"),
        ("RULE:^CN=(.*?),.*$/$12-$5/", "Duke2-$5"),
        ("RULE:^CN=(x)?(.*?),.*$/$1$2/", "Duke"),
    ],
)
def test_rules(rules, name):
    assert PrincipalMapper(rules).name_for(SUBJECT) == name


def test_a_subject_must_fit_some_rule():
    with pytest.raises(AuthenticationFailed, match=SUBJECT):
        PrincipalMapper("RULE:^CN=Ann$/ann/").name_for(SUBJECT)


@pytest.mark.parametrize(
    "rules", ["default", "RULE:x", "RULE:x/y/Z", r"RULE:\p{L}+/x/", "RULE:[a-z&&[^b]]/x/"]
)
def test_rules_that_cannot_be_honoured(rules):
    with pytest.raises(ValueError, match=r"must go on|cannot be used"):
        PrincipalMapper(rules)
