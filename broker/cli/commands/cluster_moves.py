"""`cordwood cluster rebalance`, `drain`, `forget`, `cancel` and `elect`."""

from typing import Any

import click

from broker.cli import completion
from broker.cli.arguments import INT32, confirm, dry_run_option, yes_option
from broker.cli.clients import cluster_calls
from broker.cli.clients.advice import describe
from broker.cli.clients.client import Client
from broker.cli.clients.cluster_calls import Cluster, Partition
from broker.cli.clients.kafka import kafka_options
from broker.cli.clients.topic_calls import places_of
from broker.cli.moving import carry_out, move_options, summary
from broker.cli.output import Failure, counted, joined, json_option, print_json, print_table, say
from broker.metadata.balancing import Layout, Planner
from broker.metadata.topics import INTERNAL_TOPICS

broker_argument = click.argument(
    "broker", type=INT32, metavar="ID", shell_complete=completion.brokers
)


@click.command()
@move_options
@json_option
@kafka_options
async def rebalance(client: Client, as_json: bool, **how: Any) -> None:
    """Spread each topic's replicas and leaders evenly over the running brokers and their racks.

    \b
    Example:
      cordwood cluster rebalance --dry-run
    """
    cluster = await cluster_calls.describe(client)
    holders = {broker for replicas in cluster.layout.values() for broker in replicas}
    if stopped := holders - cluster.running.keys():
        step = f"Start it, or give it up with `cordwood cluster forget {min(stopped)}`."
        raise Failure(f"Broker {min(stopped)} has replicas, and is stopped. {step}")
    plan = Planner(cluster.layout, cluster.racks).rebalance()
    moves = await carry_out(client, cluster, plan, as_json, **how)
    if as_json:
        print_json({"dry_run": how["dry_run"], "moves": moves})
    else:
        say(summary(moves, how["dry_run"]), bold=True)


@click.command()
@broker_argument
@move_options
@json_option
@kafka_options
async def drain(client: Client, broker: int, as_json: bool, **how: Any) -> None:
    """Move every replica off a broker.

    \b
    Example:
      cordwood cluster drain 4 --throttle 50MB
    """
    cluster = await cluster_calls.describe(client)
    moves = await carry_out(client, cluster, _plan_draining(cluster, broker), as_json, **how)
    if as_json:
        print_json({"broker": broker, "dry_run": how["dry_run"], "moves": moves})
        return
    say(summary(moves, how["dry_run"]), bold=True)
    if not how["dry_run"]:
        say(f"To retire broker {broker}, stop it and run `cordwood cluster forget {broker}`.")


@click.command()
@broker_argument
@move_options
@json_option
@kafka_options
async def forget(client: Client, broker: int, as_json: bool, **how: Any) -> None:
    """Take a stopped broker out of the cluster, after replacing any replicas that it had.

    \b
    Example:
      cordwood cluster forget 4
    """
    cluster = await cluster_calls.describe(client)
    if broker in cluster.running:
        step = f"Run `cordwood cluster drain {broker}`, and stop it first."
        raise Failure(f"Broker {broker} is running. {step}")
    moves = await carry_out(client, cluster, _plan_draining(cluster, broker), as_json, **how)
    if not how["dry_run"]:
        await cluster_calls.unregister(client, broker)
    if as_json:
        print_json({"broker": broker, "dry_run": how["dry_run"], "moves": moves})
    else:
        verb = "would be" if how["dry_run"] else "is"
        say(f"{summary(moves, how['dry_run'])} Broker {broker} {verb} forgotten.", bold=True)


@click.command()
@json_option
@kafka_options
async def cancel(client: Client, as_json: bool) -> None:
    """Call off the moves that are under way, and lift any throttle.

    \b
    Example:
      cordwood cluster cancel
    """
    cluster = await cluster_calls.describe(client)
    moving = {place: each for place, each in cluster.partitions.items() if each.is_moving}
    await cluster_calls.reassign(client, dict.fromkeys(moving))
    await cluster_calls.lift_throttle(client, cluster)
    if as_json:
        print_json({"cancelled": list(moving.values())})
    else:
        say(f"Cancelled {counted(len(moving), 'move')}.")


@click.command()
@click.option(
    "--topic",
    "-t",
    "topics",
    multiple=True,
    metavar="NAME[:0,1]",
    shell_complete=completion.topics,
    help="A topic, or some of its partitions. May be repeated.  [default: all]",
)
@click.option(
    "--unclean",
    is_flag=True,
    help="Let any running replica lead a leaderless partition. What it lacks is lost.",
)
@dry_run_option
@yes_option
@json_option
@kafka_options
async def elect(
    client: Client, topics: tuple[str, ...], unclean: bool, dry_run: bool, yes: bool, as_json: bool
) -> None:
    """Return partitions to their preferred leaders.

    \b
    Examples:
      cordwood cluster elect
      cordwood cluster elect --unclean --topic orders:2
    """
    cluster = await cluster_calls.describe(client)
    named = [place for each in topics for place in await places_of(client, each)]
    plan, skipped = {}, {}
    for place in named or cluster.partitions:
        each = cluster.partitions[place]
        if each.leader is None if unclean else each.leader != each.replicas[0]:
            if candidates := _candidates(cluster, each, unclean):
                plan[place] = candidates
            else:
                skipped[place] = _why_not(each, unclean)
    if plan and not as_json:
        rows = ((*at, cluster.partitions[at].leader, joined(to)) for at, to in plan.items())
        print_table(["topic", ">partition", ">leader", "one of" if unclean else "next"], rows)
    if plan and not dry_run:
        if unclean:
            confirm(
                f"Give up the records that those lack, in {counted(len(plan), 'partition')}?", yes
            )
        refusals = await cluster_calls.elect(client, plan, unclean=unclean)
        skipped |= {place: describe(error) for place, error in refusals.items()}
    elected = [place for place in plan if place not in skipped]
    if as_json:
        done = [{"topic": t, "partition": i, "candidates": plan[t, i]} for t, i in elected]
        left = [{"topic": t, "partition": i, "reason": why} for (t, i), why in skipped.items()]
        print_json({"dry_run": dry_run, "elected": done, "skipped": left})
    else:
        verb = "This would elect" if dry_run else "Elected"
        say(f"{verb} {counted(len(elected), 'leader')}.", bold=True)
    if skipped:
        first = next(iter(skipped))
        count, name = counted(len(skipped), "partition"), cluster.partitions[first].name
        raise Failure(f"No election can be held for {count}, such as {name}. {skipped[first]}")


def _candidates(cluster: Cluster, partition: Partition, unclean: bool) -> list[int]:
    if unclean:
        return [each for each in partition.replicas if each in cluster.running]
    preferred = partition.replicas[0]
    return [preferred] if preferred in partition.in_sync and preferred in cluster.running else []


def _why_not(partition: Partition, unclean: bool) -> str:
    if unclean:
        return f"None of its brokers ({joined(partition.replicas)}) is running. Start one."
    return f"Broker {partition.replicas[0]} is not in sync. Start it, or let it catch up."


def _plan_draining(cluster: Cluster, broker: int) -> Layout:
    if broker not in cluster.brokers:
        raise Failure(f"There is no broker {broker}. The cluster has {joined(cluster.brokers)}.")
    racks = {node_id: rack for node_id, rack in cluster.racks.items() if node_id != broker}
    for (topic, _), replicas in cluster.layout.items():
        if broker in replicas and racks.keys() <= set(replicas):
            step = "Add a broker first."
            if len(replicas) > 1:
                lowering = f"cordwood topics alter {topic} --replication-factor {len(replicas) - 1}"
                setting = "lower its factor in each broker's settings and " * (
                    topic in INTERNAL_TOPICS
                )
                step = f"Add a broker, or {setting}run `{lowering}`."
            raise Failure(f"No other broker is left to take a replica of {topic}. {step}")
    return Planner(cluster.layout, racks).drain(broker)
