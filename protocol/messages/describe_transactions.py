"""DescribeTransactions shows the state of transactional ids."""

from msgspec import Struct

from protocol.api_keys import ApiKey
from protocol.codec import Int16, Int32, Int64, Request, Response


class DescribeTransactionsRequest(Request):
    API_KEY = ApiKey.DESCRIBE_TRANSACTIONS
    VERSIONS = range(0, 1)
    FLEXIBLE_FROM = 0

    transactional_ids: list[str] = []


class TopicData(Struct):
    topic: str = ""
    partitions: list[Int32] = []


class TransactionState(Struct):
    error_code: Int16 = 0
    transactional_id: str = ""
    transaction_state: str = ""
    transaction_timeout_ms: Int32 = 0
    transaction_start_time_ms: Int64 = 0
    producer_id: Int64 = 0
    producer_epoch: Int16 = 0
    topics: list[TopicData] = []


class DescribeTransactionsResponse(Response):
    VERSIONS = range(0, 1)
    FLEXIBLE_FROM = 0

    throttle_time_ms: Int32 = 0
    transaction_states: list[TransactionState] = []
