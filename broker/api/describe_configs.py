"""DescribeConfigs, for topics, groups, this broker and the cluster's defaults."""

from broker.config.description import describe_broker, describe_cluster_defaults, describe_group
from broker.config.effective import Entry
from broker.metadata.image import GROUP_CONFIGS
from broker.metadata.topics import unknown_topic
from broker.requests.config_resources import BROKER, CLUSTER_DEFAULTS, GROUP, check_resource
from broker.requests.context import Call
from broker.runtime.turns import in_turns
from broker.security.access import Operation
from protocol.errors import KafkaError
from protocol.messages.describe_configs import (
    DescribeConfigsRequest,
    DescribeConfigsResourceResult,
    DescribeConfigsResponse,
    DescribeConfigsResult,
    DescribeConfigsSynonym,
)


async def handle(request: DescribeConfigsRequest, call: Call) -> DescribeConfigsResponse:
    # A resource that is named many times is described once, so the reply's size has a bound.
    resources = {(each.resource_type, each.resource_name): each for each in request.resources}
    results = []
    async for (resource_type, name), resource in in_turns(resources.items()):
        result = DescribeConfigsResult(resource_type=resource_type, resource_name=name)
        wanted = set(resource.configuration_keys or ())
        try:
            result.configs = [
                _described(entry, request)
                for entry in _entries(call, resource_type, name)
                if not wanted or entry.name in wanted
            ]
        except KafkaError as error:
            result.error_code, result.error_message = error.code, error.message
        results.append(result)
    return DescribeConfigsResponse(results=results)


def _entries(call: Call, resource_type: int, name: str) -> list[Entry]:
    check_resource(call, Operation.DESCRIBE_CONFIGS, resource_type, name)
    image = call.parts.metadata.image
    if resource_type == BROKER:
        describe = describe_cluster_defaults if name == CLUSTER_DEFAULTS else describe_broker
        return describe(image.config)
    if resource_type == GROUP:
        return describe_group(image.config, image.rows(GROUP_CONFIGS).get(name, {}))
    if name not in image.topics:
        raise unknown_topic()
    return image.config.describe_topic(image.topics[name].config)


def _described(entry: Entry, request: DescribeConfigsRequest) -> DescribeConfigsResourceResult:
    synonyms = entry.synonyms if request.include_synonyms else ()
    return DescribeConfigsResourceResult(
        entry.name,
        entry.value,
        entry.read_only,
        entry.source,
        entry.sensitive,
        [DescribeConfigsSynonym(each.name, each.value, each.source) for each in synonyms],
        entry.wire_type,
        entry.doc if request.include_documentation else None,
    )
