"""`cordwood cluster`, with the subcommands that need no running broker."""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from broker.cli.arguments import Whole
from broker.cli.commands.cluster_moves import cancel, drain, elect, forget, rebalance
from broker.cli.commands.cluster_status import status
from broker.cli.settings_options import Load, settings_options
from broker.runtime.errors import StartupError

if TYPE_CHECKING:
    from broker.cluster.fill_etcd import Keep
    from broker.config.loading import StaticConfig


@click.group("cluster", commands=[status, rebalance, drain, forget, cancel, elect])
def command() -> None:
    """Show a cluster, move its replicas and leaders, start or recover one, or try one here.

    \b
    Example:
      cordwood cluster status
    """


@command.command("init")
@settings_options
def init(load: Load) -> None:
    """Make a stopped single node the first broker of a cluster, with the settings in FILE.

    Its topics, settings, producer ids, ACLs and users are copied to an empty etcd. Start the node
    with the same settings afterwards, and then the other brokers. Until it has started, it can
    still run alone.

    \b
    Example:
      cordwood cluster init server.properties --override cordwood.etcd.endpoints=http://etcd:2379
    """
    from broker.cluster.fill_etcd import init_cluster

    cluster_id = init_cluster(load(), _check_start)
    click.echo(f"Cluster {cluster_id} is in etcd. Start this node with the same settings.")


def _check_start(static: "StaticConfig") -> None:
    """Binds the ports and loads the keys as a start does. They are freed when the command ends."""
    from broker.admin.listener import AdminListener
    from broker.config.reloading import Reloader
    from broker.requests.listeners import Listeners
    from broker.security.status import SecurityStatus

    reloader, status = Reloader(static, lambda: static), SecurityStatus()
    Listeners(static, reloader, status)
    AdminListener(static, reloader, status)


@command.command("recover")
@click.option(
    "--keep",
    type=click.Choice(["broker", "etcd"]),
    help="Whose metadata wins, where each has something that the other lacks.",
)
@settings_options
def recover(load: Load, keep: "Keep") -> None:
    """Refill an etcd that was emptied or restored, from this broker's copy of the metadata.

    Stop every broker, run this on each with its settings in FILE, and only then start them. The
    newest copy wins, in whatever order you go.

    \b
    Example:
      cordwood cluster recover server.properties
    """
    from broker.cluster.fill_etcd import recover_cluster

    if recover_cluster(load(), keep):
        outcome = "etcd now holds this broker's copy of the metadata."
    elif keep:
        outcome = "This broker's copy is removed, and it will take what etcd holds."
    else:
        outcome = "etcd holds all that this broker has seen."
    click.echo(f"{outcome} Start the brokers when this has run on each.")


@command.command("local")
@click.option("--brokers", type=Whole(1, 9), default=3, show_default=True)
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
