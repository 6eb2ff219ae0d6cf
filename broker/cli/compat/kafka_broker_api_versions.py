"""`kafka-broker-api-versions`, as health checks call it."""

import click

from broker.cli.clients.client import CLIENT_ID, Client, check
from broker.cli.clients.kafka import kafka_options
from broker.cli.output import say
from cordwood import __version__
from protocol.api_keys import ApiKey
from protocol.messages.api_versions import ApiVersion, ApiVersionsRequest


@click.command("kafka-broker-api-versions", hidden=True)
@kafka_options
async def command(client: Client) -> None:
    """List the versions of each API that each broker serves.

    \b
    Example:
      kafka-broker-api-versions --bootstrap-server localhost:9092
    """
    for broker in (await client.metadata([])).brokers:
        request = ApiVersionsRequest(CLIENT_ID, __version__)
        response = await client.call(request, (broker.host, broker.port), version=3)
        check(response)
        facts = f"id: {broker.node_id} rack: {broker.rack or 'null'} isFenced: false"
        say(f"{broker.host}:{broker.port} ({facts}) -> (")
        apis = sorted(response.api_keys, key=lambda each: each.api_key)
        click.echo(",\n".join(f"\t{_line(each)}" for each in apis) + "\n)")


def _line(api: ApiVersion) -> str:
    key, lowest, highest = api.api_key, api.min_version, api.max_version
    name = ApiKey(key).kafka_name if key in list(ApiKey) else "UNKNOWN"
    versions = f"{lowest} to {highest}" if lowest < highest else highest
    return f"{name}({key}): {versions} [usable: {highest}]"
