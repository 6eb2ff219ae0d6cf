"""IncrementalAlterConfigs. A change is durable and in force by the time that the answer leaves."""

from broker.config.edits import Edit
from broker.requests.config_resources import Alteration, alter
from broker.requests.context import Call
from broker.runtime.turns import in_turns
from protocol.messages.incremental_alter_configs import (
    AlterConfigsResourceResponse,
    IncrementalAlterConfigsRequest,
    IncrementalAlterConfigsResponse,
)


async def handle(
    request: IncrementalAlterConfigsRequest, call: Call
) -> IncrementalAlterConfigsResponse:
    alterations = [
        Alteration(
            resource.resource_type,
            resource.resource_name,
            [Edit(each.name, each.value, each.config_operation) for each in resource.configs],
        )
        async for resource in in_turns(request.resources)
    ]
    outcomes = alter(call, alterations, replace=False, validate_only=request.validate_only)
    return IncrementalAlterConfigsResponse(
        responses=[AlterConfigsResourceResponse(*outcome) async for outcome in outcomes]
    )
