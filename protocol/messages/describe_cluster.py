"""DescribeCluster shows the cluster's id, controller and brokers."""

from typing import Annotated

from msgspec import Struct

from protocol.api_keys import ApiKey
from protocol.codec import Int8, Int16, Int32, Request, Response, Since, Tag
from protocol.codec.declare import FIRST_OWN_TAG


class DescribeClusterRequest(Request):
    API_KEY = ApiKey.DESCRIBE_CLUSTER
    VERSIONS = range(0, 3)
    FLEXIBLE_FROM = 0

    include_cluster_authorized_operations: bool = False
    endpoint_type: Annotated[Int8, Since(1)] = 1
    include_fenced_brokers: Annotated[bool, Since(2)] = False
    include_health: Annotated[bool, Tag(FIRST_OWN_TAG)] = False  # ours


class DescribeClusterBroker(Struct):
    broker_id: Int32 = 0
    host: str = ""
    port: Int32 = 0
    rack: str | None = None
    is_fenced: Annotated[bool, Since(2)] = False


class Unwell(Struct):
    kind: str = ""
    text: str = ""


class DescribeClusterResponse(Response):
    VERSIONS = range(0, 3)
    FLEXIBLE_FROM = 0

    throttle_time_ms: Int32 = 0
    error_code: Int16 = 0
    error_message: str | None = None
    endpoint_type: Annotated[Int8, Since(1)] = 1
    cluster_id: str = ""
    controller_id: Int32 = -1
    brokers: list[DescribeClusterBroker] = []
    cluster_authorized_operations: Int32 = -(2**31)
    # Ours, with `include_health`: how the broker that answers is doing.
    uses_etcd: Annotated[bool, Tag(FIRST_OWN_TAG)] = False
    unwell: Annotated[list[Unwell], Tag(FIRST_OWN_TAG + 1)] = []
