"""What the commands that move replicas share: showing a plan, starting it, and waiting for it."""

import asyncio
import sys
from collections.abc import Callable
from time import monotonic

import click
from msgspec import Struct

from broker.cleanup.explain.wording import size_text
from broker.cli.arguments import Size, confirm, dry_run_option, yes_option
from broker.cli.clients import cluster_calls
from broker.cli.clients.client import Client
from broker.cli.clients.cluster_calls import Cluster
from broker.cli.clients.leaders import Place
from broker.cli.output import Exit, Failure, counted, joined, print_table, progress_bar, say
from broker.metadata.balancing import Layout, Planner

POLL_SECONDS = 0.25
SETTLING_SECONDS = 10  # for an election, a restart, or the broker that we ask to catch up
_GOING_ON = "The moves go on: run this again to see them through, or `cordwood cluster cancel`."


class Move(Struct):
    topic: str
    partition: int
    previous: list[int]
    replicas: list[int]
    bytes_to_copy: int


def move_options(command: Callable[..., None]) -> Callable[..., None]:
    """Gives the command the keyword arguments of `carry_out`."""
    text = "Copy at most this much a second on each broker, such as 50MB."
    throttle_option = click.option("--throttle", type=Size(), help=text)
    return throttle_option(dry_run_option(yes_option(command)))


def plan_resizing(cluster: Cluster, topic: str, factor: int) -> Layout:
    if factor > len(cluster.running):
        have = f"the cluster has {len(cluster.running)} running"
        raise Failure(f"A replication factor of {factor} needs as many brokers, and {have}.")
    in_sync = {place: each.in_sync for place, each in cluster.partitions.items()}
    return Planner(cluster.layout, cluster.racks).resize(topic, factor, in_sync)


async def carry_out(
    client: Client,
    cluster: Cluster,
    plan: Layout,
    as_json: bool,
    *,
    throttle: int | None,
    dry_run: bool,
    yes: bool,
    only_topic: str | None = None,
) -> list[Move]:
    """Moves that are under way count as part of the plan, so that a second run ends the first."""
    under_way = {
        place: each.target
        for place, each in cluster.partitions.items()
        if each.is_moving and only_topic in (None, each.topic)
    }
    targets = dict(sorted({**under_way, **plan}.items()))
    moves = await _moves(client, cluster, targets)
    if moves and not as_json:
        _print_plan(moves)
    if obstacle := _obstacle(cluster, targets):
        raise Failure(f"{obstacle} Nothing was changed.")
    if dry_run:
        return moves
    if plan:
        confirm(f"Move {_extent(moves)}?", yes)
    if throttle and moves:
        await cluster_calls.throttle(client, cluster, {topic for topic, _ in targets}, throttle)
    try:
        await cluster_calls.reassign(client, plan)
        cluster = await _wait(client, targets)
    except asyncio.CancelledError:
        say(f"\n{_GOING_ON}", err=True)
        raise
    if throttle:
        await cluster_calls.lift_throttle(client, cluster)
    # One that is refused keeps its leader, which does no harm.
    await cluster_calls.elect(client, targets)
    return moves


def summary(moves: list[Move], dry_run: bool) -> str:
    if not moves:
        return "Nothing needs to move."
    if dry_run:
        return f"This would move {_extent(moves)}. Nothing was changed."
    return f"Moved {_extent(moves)}."


async def _moves(client: Client, cluster: Cluster, targets: Layout) -> list[Move]:
    sizes, moves = await cluster_calls.sizes(client, cluster) if targets else {}, []
    for place, target in targets.items():
        now = cluster.partitions[place]
        previous = [each for each in now.replicas if each not in now.adding]
        copies = len(set(target).difference(previous))
        moves.append(Move(*place, previous, list(target), copies * sizes.get(place, 0)))
    return moves


async def _wait(client: Client, targets: Layout) -> Cluster:
    with progress_bar("moving") as progress:
        moving_at, reported = monotonic(), None
        while True:
            began = monotonic()
            cluster = await cluster_calls.describe(client)
            left = {p: to for p, to in targets.items() if not _has_arrived(cluster, p, to)}
            progress(len(targets) - len(left), len(targets))
            if not left:
                return cluster
            if len(left) != reported and not sys.stderr.isatty():
                say(f"{counted(reported := len(left), 'partition')} to go.", err=True)
            obstacle = _obstacle(cluster, left)
            if not obstacle and any(cluster.partitions[place].is_moving for place in left):
                moving_at = monotonic()
            elif monotonic() > moving_at + SETTLING_SECONDS:
                if obstacle:
                    raise Failure(f"{obstacle} {_GOING_ON}", Exit.UNFINISHED)
                name = cluster.partitions[next(iter(left))].name
                raise Failure(f"Somebody has cancelled or changed the move of {name}.")
            await asyncio.sleep(max(POLL_SECONDS, monotonic() - began))


def _has_arrived(cluster: Cluster, place: Place, target: tuple[int, ...]) -> bool:
    now = cluster.partitions.get(place)  # its topic may have been deleted
    return now is None or (not now.is_moving and tuple(now.replicas) == target)


def _obstacle(cluster: Cluster, targets: Layout) -> str | None:
    for place, target in targets.items():
        now = cluster.partitions[place]
        if now.leader is None:
            step = f"Start its brokers ({joined(now.replicas)})"
            if cluster.running.keys() & now.replicas:
                step += ", or see `cordwood cluster elect --unclean`"
            return f"{now.name} has no leader to copy from. {step}."
        new = (each for each in target if each in now.adding or each not in now.replicas)
        if stopped := [each for each in new if each not in cluster.running]:
            return f"{now.name} cannot move until broker {stopped[0]} is started."
    return None


def _print_plan(moves: list[Move]) -> None:
    print_table(
        ["topic", ">partition", "from", "to", ">to copy"],
        (
            (
                m.topic,
                m.partition,
                *map(joined, (m.previous, m.replicas)),
                size_text(m.bytes_to_copy),
            )
            for m in moves
        ),
    )


def _extent(moves: list[Move]) -> str:
    size = size_text(sum(each.bytes_to_copy for each in moves))
    return f"{counted(len(moves), 'partition')}, copying {size}"
