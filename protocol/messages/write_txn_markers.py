"""WriteTxnMarkers writes commit or abort markers to partitions."""

from typing import Annotated

from msgspec import Struct

from protocol.api_keys import ApiKey
from protocol.codec import Int16, Int32, Int64, Request, Response, Tag
from protocol.codec.declare import FIRST_OWN_TAG


class WritableTxnMarkerTopic(Struct):
    name: str = ""
    partition_indexes: list[Int32] = []
    leader_epochs: Annotated[list[Int32], Tag(FIRST_OWN_TAG)] = []  # ours: one for each of those


class WritableTxnMarker(Struct):
    producer_id: Int64 = 0
    producer_epoch: Int16 = 0
    transaction_result: bool = False
    topics: list[WritableTxnMarkerTopic] = []
    coordinator_epoch: Int32 = 0


class WriteTxnMarkersRequest(Request):
    API_KEY = ApiKey.WRITE_TXN_MARKERS
    VERSIONS = range(1, 2)
    FLEXIBLE_FROM = 1

    markers: list[WritableTxnMarker] = []
    # Ours: the sending process, and how many of its requests to this broker have gone unanswered.
    sender: Annotated[Int64, Tag(FIRST_OWN_TAG)] = 0
    unanswered: Annotated[Int64, Tag(FIRST_OWN_TAG + 1)] = 0


class WritableTxnMarkerPartitionResult(Struct):
    partition_index: Int32 = 0
    error_code: Int16 = 0


class WritableTxnMarkerTopicResult(Struct):
    name: str = ""
    partitions: list[WritableTxnMarkerPartitionResult] = []


class WritableTxnMarkerResult(Struct):
    producer_id: Int64 = 0
    topics: list[WritableTxnMarkerTopicResult] = []


class WriteTxnMarkersResponse(Response):
    VERSIONS = range(1, 2)
    FLEXIBLE_FROM = 1

    markers: list[WritableTxnMarkerResult] = []
