"""WriteShareGroupState: another broker's call to this one's share coordinator."""

from broker.coordinators.share.persister import WRITE
from broker.requests.context import Call, Handled
from broker.security.access import Operation, Resource
from protocol.messages.write_share_group_state import WriteShareGroupStateRequest


def handle(request: WriteShareGroupStateRequest, call: Call) -> Handled:
    allowed = call.allows(Operation.CLUSTER_ACTION, Resource.CLUSTER)
    return call.parts.shares.persister.answer(WRITE, request, allowed)
