"""`cordwood cluster`."""

from pathlib import Path

import click

from broker.cli.settings_options import Load, settings_options
from broker.runtime.errors import StartupError


@click.group("cluster")
def command() -> None:
    """Found a cluster, or try one on this machine.

    \b
    Example:
      cordwood cluster local
    """


@command.command("init")
@settings_options
def init(load: Load) -> None:
    """Found a cluster on a stopped single node's data, with the settings in FILE.

    Its topics, settings, producer ids, ACLs and users are copied to an empty etcd. Start the node
    with the same settings afterwards, and then the other brokers.

    \b
    Example:
      cordwood cluster init server.properties --override cordwood.etcd.endpoints=http://etcd:2379
    """
    from broker.cluster.identity import found

    click.echo(f"Cluster {found(load())} is in etcd. Start this node with the same settings.")


@command.command("local")
@click.option("--brokers", type=click.IntRange(1, 9), default=3, show_default=True)
@click.option("--port", default=9092, show_default=True, help="The first broker's.")
@click.option("--admin-port", default=9644, show_default=True, help="The first broker's.")
@click.option("--etcd-port", default=23790, show_default=True, help="The next one is used too.")
@click.option(
    "--directory", type=click.Path(path_type=Path), default="cordwood-cluster", show_default=True
)
@click.option(
    "--override", "overrides", multiple=True, metavar="KEY=VALUE", help="For each broker."
)
def local(
    brokers: int, port: int, admin_port: int, etcd_port: int, directory: Path, overrides: list[str]
) -> None:
    """Run etcd and several brokers on loopback, until Ctrl-C.

    \b
    Example:
      cordwood cluster local --brokers 3
    """
    from broker.cluster.local import run_cluster

    try:
        run_cluster(
            directory.absolute(), brokers, port, admin_port, etcd_port, overrides, click.echo
        )
    except (StartupError, OSError) as error:
        raise click.ClickException(str(error)) from None
