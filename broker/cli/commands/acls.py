"""`cordwood acls`: grants, denies and explains access."""

from collections.abc import Sequence

import click
from msgspec.structs import asdict

from broker.cli.acl_options import Scope, checked_host, scope_options, word
from broker.cli.arguments import confirm, dry_run_option, yes_option
from broker.cli.clients import acl_calls, config_calls
from broker.cli.clients.client import Client
from broker.cli.clients.kafka import kafka_options
from broker.cli.output import Exit, Failure, counted, json_option, print_json, print_table, say
from broker.security.access import Resource
from broker.security.acls import ANY, EVERYBODY, MATCH, WILDCARD, Filter, validated
from broker.security.tables import Acl, Pattern, Permission
from broker.security.verdict import Question, Verdict, judge
from protocol.errors import ErrorCode, KafkaError

SUPER_USERS, ALLOW_IF_NO_ACL = "super.users", "allow.everyone.if.no.acl.found"

prefix_option = click.option("--prefix", is_flag=True, help="The names are prefixes.")


@click.group("acls")
def command() -> None:
    """List, add and remove access rules, and check what they allow.

    \b
    Example:
      cordwood acls add --principal shop --producer --topic orders
    """


@command.command("list")
@scope_options
@prefix_option
@json_option
@kafka_options
async def list_acls(client: Client, scope: Scope, prefix: bool, as_json: bool) -> None:
    """List the rules, or those that bear on a principal or a name.

    \b
    Example:
      cordwood acls list --topic orders
    """
    pattern = Pattern.PREFIXED if prefix else MATCH
    principals = scope.principals and [*scope.principals, EVERYBODY]
    acls = _selected(await acl_calls.all_acls(client), scope, principals, pattern)
    if as_json:
        print_json(list(map(_view, acls)))
    else:
        _print_rules(acls)


@command.command()
@scope_options
@prefix_option
@click.option("--deny", is_flag=True, help="Forbid it, whatever other rules allow.")
@dry_run_option
@json_option
@kafka_options
async def add(
    client: Client, scope: Scope, prefix: bool, deny: bool, dry_run: bool, as_json: bool
) -> None:
    """Add rules.

    \b
    Examples:
      cordwood acls add --principal shop --producer --topic orders- --prefix
      cordwood acls add --principal billing --consumer --topic orders --group billing
      cordwood acls add --principal '*' --deny --operation delete --topic orders
    """
    if deny and (scope.producer or scope.consumer):
        raise click.UsageError("With --deny, name each --operation, such as read or write.")
    for _, name in scope.resources:
        if name.endswith(WILDCARD) and (prefix or name != WILDCARD):
            step = "For every name, give '*' alone. For a prefix, give --prefix and no '*'."
            raise click.UsageError(f"The * in {name!r} would be no wildcard. {step}")
    host, permission = checked_host(scope.host), Permission.DENY if deny else Permission.ALLOW
    wanted = {
        validated(kind, name, _pattern(kind, prefix), principal, host, operation, permission)
        for principal, operation, kind, name in scope.spelled_out()
    }
    acls = sorted(wanted)
    if not dry_run:
        await acl_calls.add(client, acls)
    if as_json:
        print_json({"dry_run": dry_run, "added": list(map(_view, acls))})
    else:
        _print_rules(acls)
        say(
            "Nothing was changed." if dry_run else f"Added {counted(len(acls), 'rule')}.", bold=True
        )


@command.command()
@scope_options
@prefix_option
@click.option("--deny", is_flag=True, help="Remove rules that deny, not those that allow.")
@dry_run_option
@yes_option
@json_option
@kafka_options
async def remove(
    client: Client, scope: Scope, prefix: bool, deny: bool, dry_run: bool, yes: bool, as_json: bool
) -> None:
    """Remove the rules that fit all the options given.

    \b
    Examples:
      cordwood acls remove --principal shop --producer --topic orders- --prefix
      cordwood acls remove --principal shop
    """
    if not (scope.principals or scope.resources):
        raise click.UsageError("Say which rules, with --principal, --topic or --group.")
    permission = Permission.DENY if deny else Permission.ALLOW
    pattern = Pattern.PREFIXED if prefix else Pattern.LITERAL if scope.resources else ANY
    fitting = _selected(await acl_calls.all_acls(client), scope, scope.principals, pattern)
    if not (acls := [each for each in fitting if each.permission is permission]):
        step = "`cordwood acls list` shows them all. Some need --prefix or --deny."
        raise Failure(f"No rule fits that. {step}")
    if not as_json:
        _print_rules(acls)
    rules = counted(len(acls), "rule")
    if not dry_run:
        confirm(f"Remove {rules}?", yes)
        await acl_calls.remove(client, acls)
    if as_json:
        print_json({"dry_run": dry_run, "removed": list(map(_view, acls))})
    else:
        say("Nothing was changed." if dry_run else f"Removed {rules}.", bold=True)


@command.command()
@scope_options
@json_option
@kafka_options
async def check(client: Client, scope: Scope, as_json: bool) -> None:
    """Say whether a principal may do something, and by which rule. Exits with 1 if it may not.

    Rules for some hosts only count with --host.

    \b
    Examples:
      cordwood acls check --principal shop --operation write --topic orders
      cordwood acls check --principal billing --consumer --topic orders --group billing
    """
    host = checked_host(scope.host)
    if "/" in host:
        raise click.UsageError("Give one client's address as --host, not a range.")
    questions = [Question(who, host, *what) for who, *what in scope.spelled_out(only_needed=True)]  # type: ignore[arg-type]
    verdicts, caveats = await _judged(client, questions)
    allowed = all(each.allowed for each in verdicts)
    answers = list(zip(questions, verdicts, strict=True))
    if as_json:
        checks = [
            _view(asked) | asdict(verdict) | {"rules": list(map(_view, verdict.rules))}
            for asked, verdict in answers
        ]
        print_json({"allowed": allowed, "checks": checks, "caveats": caveats})
    else:
        print_table(
            ["principal", "operation", "on", "verdict", "why"],
            (
                (
                    asked.principal,
                    word(asked.operation),
                    f"{word(asked.resource)} {asked.name}",
                    "allowed" if verdict.allowed else "refused",
                    list(map(_rule_text, verdict.rules)) or verdict.reason,
                )
                for asked, verdict in answers
            ),
        )
        for caveat in caveats:
            say(caveat)
    if not allowed:
        raise click.exceptions.Exit(Exit.REFUSED)


async def _judged(client: Client, questions: list[Question]) -> tuple[list[Verdict], list[str]]:
    """With what could make the verdicts wrong."""
    try:
        acls = await acl_calls.all_acls(client)
    except KafkaError as error:
        if error.code != ErrorCode.SECURITY_DISABLED:
            raise
        return [Verdict(True, "no-authorizer", "the broker checks no ACLs")] * len(questions), []
    settings = await config_calls.readable(client, SUPER_USERS, ALLOW_IF_NO_ACL)
    caveats = [
        f"The broker does not show {key}, so this supposes that it is not set."
        for key, value in settings.items()
        if value is None
    ]
    if any(asked.host == WILDCARD != acl.host for asked in questions[:1] for acl in acls):
        caveats.append("Rules for some hosts only were left out. Give --host to count them.")
    allow_if_no_acl = (settings.get(ALLOW_IF_NO_ACL) or "").lower() == "true"
    super_users = settings.get(SUPER_USERS) or ""
    return [judge(asked, acls, super_users, allow_if_no_acl) for asked in questions], caveats


def _pattern(kind: Resource, prefix: bool) -> Pattern:
    return Pattern.PREFIXED if prefix and kind is not Resource.CLUSTER else Pattern.LITERAL


def _selected(acls: list[Acl], scope: Scope, principals: list[str], pattern: int) -> list[Acl]:
    filters = [
        Filter(kind, name, ANY if kind is Resource.CLUSTER else pattern, None, scope.host, ANY, ANY)
        for kind, name in scope.resources
    ] or [Filter(ANY, None, pattern, None, scope.host, ANY, ANY)]
    return sorted(
        {
            acl
            for each in filters
            for acl in each.select(acls)
            if not principals or acl.principal in principals
            if not scope.names_operations or acl.operation in scope.operations_on(acl.resource)
        }
    )


def _view(subject: Acl | Question) -> dict[str, str]:
    return {key: v if isinstance(v, str) else word(v) for key, v in asdict(subject).items()}


def _target_text(acl: Acl) -> str:
    prefix = " with prefix" if acl.pattern is Pattern.PREFIXED else ""
    return f"{word(acl.resource)}{prefix} {acl.name}"


def _rule_text(acl: Acl) -> str:
    source = "" if acl.host == WILDCARD else f" from {acl.host}"
    doing = f"{word(acl.operation)} on {_target_text(acl)}"
    return f"{word(acl.permission)} {acl.principal} {doing}{source}"


def _print_rules(acls: Sequence[Acl]) -> None:
    operations: dict[tuple[str, ...], list[str]] = {}
    for acl in acls:
        row = acl.principal, word(acl.permission), _target_text(acl), acl.host
        operations.setdefault(row, []).append(word(acl.operation))
    rows = ((*row, ", ".join(listed)) for row, listed in sorted(operations.items()))
    print_table(["principal", "permission", "on", "host", "operations"], rows)
