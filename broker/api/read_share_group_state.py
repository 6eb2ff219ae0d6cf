"""ReadShareGroupState: another broker's call to this one's share coordinator."""

from broker.coordinators.share.persister import READ
from broker.requests.context import Call, Handled
from broker.security.access import Operation, Resource
from protocol.messages.read_share_group_state import ReadShareGroupStateRequest


def handle(request: ReadShareGroupStateRequest, call: Call) -> Handled:
    allowed = call.allows(Operation.CLUSTER_ACTION, Resource.CLUSTER)
    return call.parts.shares.persister.answer(READ, request, allowed)
