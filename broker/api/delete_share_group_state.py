"""DeleteShareGroupState: another broker's call to this one's share coordinator."""

from broker.coordinators.share.persister import DELETE
from broker.requests.context import Call, Handled
from broker.security.access import Operation, Resource
from protocol.messages.delete_share_group_state import DeleteShareGroupStateRequest


def handle(request: DeleteShareGroupStateRequest, call: Call) -> Handled:
    allowed = call.allows(Operation.CLUSTER_ACTION, Resource.CLUSTER)
    return call.parts.shares.persister.answer(DELETE, request, allowed)
