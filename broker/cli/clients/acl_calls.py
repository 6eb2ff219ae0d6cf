"""The requests behind `cordwood acls`."""

from collections.abc import Sequence

from msgspec.structs import astuple

from broker.cli.clients.client import Client, check
from broker.security.acls import ANY, validated
from broker.security.tables import Acl
from protocol.messages.create_acls import AclCreation, CreateAclsRequest
from protocol.messages.delete_acls import DeleteAclsFilter, DeleteAclsRequest
from protocol.messages.describe_acls import DescribeAclsRequest

FILTERS_PER_REQUEST = 100  # a broker holds each against every ACL


async def all_acls(client: Client) -> list[Acl]:
    response = await client.call(DescribeAclsRequest(ANY, None, ANY, None, None, ANY, ANY))
    check(response)
    return sorted(
        validated(each.resource_type, each.resource_name, each.pattern_type, *astuple(entry))
        for each in response.resources
        for entry in each.acls
    )


async def add(client: Client, acls: Sequence[Acl]) -> None:
    request = CreateAclsRequest([AclCreation(*astuple(each)) for each in acls])
    for result in (await client.call(request)).results:
        check(result)


async def remove(client: Client, acls: Sequence[Acl]) -> None:
    """Exactly these, so that none goes that the user was not shown."""
    for first in range(0, len(acls), FILTERS_PER_REQUEST):
        filters = [DeleteAclsFilter(*astuple(a)) for a in acls[first : first + FILTERS_PER_REQUEST]]
        for result in (await client.call(DeleteAclsRequest(filters))).filter_results:
            for part in (result, *result.matching_acls):
                check(part)
