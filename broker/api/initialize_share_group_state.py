"""InitializeShareGroupState: another broker's call to this one's share coordinator."""

from broker.coordinators.share.persister import INITIALIZE
from broker.requests.context import Call, Handled
from broker.security.access import Operation, Resource
from protocol.messages.initialize_share_group_state import InitializeShareGroupStateRequest


def handle(request: InitializeShareGroupStateRequest, call: Call) -> Handled:
    allowed = call.allows(Operation.CLUSTER_ACTION, Resource.CLUSTER)
    return call.parts.shares.persister.answer(INITIALIZE, request, allowed)
