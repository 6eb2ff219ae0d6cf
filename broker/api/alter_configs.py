"""AlterConfigs. The settings given replace all of a resource's overrides."""

from broker.config.edits import Edit
from broker.requests.config_resources import Alteration, alter
from broker.requests.context import Call
from broker.runtime.turns import in_turns
from protocol.messages.alter_configs import (
    AlterConfigsRequest,
    AlterConfigsResourceResponse,
    AlterConfigsResponse,
)


async def handle(request: AlterConfigsRequest, call: Call) -> AlterConfigsResponse:
    alterations = [
        Alteration(
            resource.resource_type,
            resource.resource_name,
            [Edit(each.name, each.value) for each in resource.configs],
        )
        async for resource in in_turns(request.resources)
    ]
    outcomes = alter(call, alterations, replace=True, validate_only=request.validate_only)
    return AlterConfigsResponse(
        responses=[AlterConfigsResourceResponse(*outcome) async for outcome in outcomes]
    )
