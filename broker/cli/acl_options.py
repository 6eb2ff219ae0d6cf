"""The options with which `cordwood acls` says who may do what, and the rules that they spell."""

import functools
import re
from collections.abc import Callable
from ipaddress import ip_network
from typing import Any

import click
from msgspec import Struct

from broker.cli import completion
from broker.security.access import CLUSTER_NAME, OPERATIONS_ON, Operation, Resource
from broker.security.acls import WILDCARD

_OPERATIONS_ON = OPERATIONS_ON | {Resource.TRANSACTIONAL_ID: (Operation.WRITE, Operation.DESCRIBE)}
# What each shortcut grants, as in Kafka's tool. A client needs only the first of each.
_PRODUCER = {
    Resource.TOPIC: (Operation.WRITE, Operation.DESCRIBE, Operation.CREATE),
    Resource.TRANSACTIONAL_ID: (Operation.WRITE, Operation.DESCRIBE),
}
_CONSUMER = {
    Resource.TOPIC: (Operation.READ, Operation.DESCRIBE),
    Resource.GROUP: (Operation.READ,),
}


def word(code: Any) -> str:
    """A resource, operation, pattern or permission as it is typed and shown."""
    return str(code.name).lower().replace("_", "-")


_OPERATIONS = {
    word(each): each
    for each in Operation
    if each is Operation.ALL or any(each in listed for listed in _OPERATIONS_ON.values())
}


class Scope(Struct, frozen=True):
    principals: list[str]
    resources: list[tuple[Resource, str]]
    operations: list[Operation]
    producer: bool
    consumer: bool
    host: str | None

    @property
    def names_operations(self) -> bool:
        return bool(self.operations or self.producer or self.consumer)

    def operations_on(self, resource: Resource, *, only_needed: bool = False) -> list[Operation]:
        chosen = list(self.operations)
        if only_needed and Operation.ALL in chosen:
            chosen = list(_OPERATIONS_ON[resource])
        for wanted, shortcut in ((self.producer, _PRODUCER), (self.consumer, _CONSUMER)):
            chosen += shortcut.get(resource, ())[: 1 if only_needed else None] if wanted else ()
        return list(dict.fromkeys(chosen))

    def spelled_out(
        self, *, only_needed: bool = False
    ) -> list[tuple[str, Operation, Resource, str]]:
        """Each principal with each operation on each resource, none of which may be left open."""
        kinds = {kind for kind, _ in self.resources}
        if not self.principals:
            raise click.UsageError("Say who, with --principal.")
        if not kinds:
            raise click.UsageError("Give --topic, --group, --transactional-id or --cluster.")
        if not self.names_operations:
            raise click.UsageError("Give --producer, --consumer or --operation.")
        if self.producer and Resource.TOPIC not in kinds:
            raise click.UsageError("--producer needs a --topic.")
        if self.consumer and not kinds >= _CONSUMER.keys():
            raise click.UsageError("--consumer needs a --topic and a --group, which may be '*'.")
        for kind in kinds:
            chosen, possible = self.operations_on(kind), (Operation.ALL, *_OPERATIONS_ON[kind])
            if not chosen or not set(chosen) <= set(possible):
                listed = ", ".join(map(word, possible))
                raise click.UsageError(f"With --{word(kind)}, --operation is one of {listed}.")
        return [
            (principal, operation, kind, name)
            for principal in self.principals
            for kind, name in self.resources
            for operation in self.operations_on(kind, only_needed=only_needed)
        ]


def _names(flag: str, complete: completion.Completer, text: str) -> Any:
    return click.option(flag, multiple=True, metavar="NAME", shell_complete=complete, help=text)


_OPTIONS = (
    _names("--principal", completion.principals, "A user, as ann or User:ann, or '*' for all."),
    _names("--topic", completion.topics, "A topic, or '*'. Each of these may be repeated."),
    _names("--group", completion.groups, "A group, or '*'."),
    _names("--transactional-id", completion.transactional_ids, "A transactional id, or '*'."),
    click.option("--cluster", is_flag=True, help="The cluster itself."),
    click.option(
        "--operation", multiple=True, type=click.Choice(list(_OPERATIONS), case_sensitive=False)
    ),
    click.option("--producer", is_flag=True, help="Write to the topics, and create them."),
    click.option("--consumer", is_flag=True, help="Read the topics, in the groups."),
    click.option("--host", metavar="ADDRESS", help="The client's IP address, or a CIDR range."),
)


def scope_options(command: Callable[..., None]) -> Callable[..., None]:
    """Gives the command a `Scope`, as `scope`."""

    @functools.wraps(command)
    def with_scope(**given: Any) -> None:
        kinds = Resource.TOPIC, Resource.GROUP, Resource.TRANSACTIONAL_ID
        resources = [(kind, name) for kind in kinds for name in given.pop(kind.name.lower())]
        if given.pop("cluster"):
            resources.append((Resource.CLUSTER, CLUSTER_NAME))
        scope = Scope(
            list(map(_principal, given.pop("principal"))),
            resources,
            [_OPERATIONS[each] for each in given.pop("operation")],
            given.pop("producer"),
            given.pop("consumer"),
            given.pop("host"),
        )
        command(scope=scope, **given)

    decorated: Callable[..., None] = with_scope
    for option in reversed(_OPTIONS):
        decorated = option(decorated)
    return decorated


def checked_host(host: str | None) -> str:
    """A broker would store a host name too, in a rule that never applies."""
    if host is None or host == WILDCARD:
        return WILDCARD
    try:
        ip_network(host, strict=False)
    except ValueError:
        raise click.UsageError(f"--host takes an IP address or a range, not {host!r}.") from None
    return host


def _principal(text: str) -> str:
    name = re.sub("^user:", "", text, flags=re.IGNORECASE)
    if not name:
        raise click.UsageError("--principal takes a name, such as ann or User:ann.")
    return text if name == text and re.match("[A-Z][A-Za-z]*:", text) else f"User:{name}"
