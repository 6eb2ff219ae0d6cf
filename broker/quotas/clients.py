"""The quotas of users and client ids, and which of them applies to a client."""

from collections.abc import Hashable, Iterable
from functools import lru_cache
from itertools import product
from time import monotonic

from broker.config.settings import Settings
from broker.metadata.quotas import Quota
from broker.quotas.entities import CLIENT_ID, MUTATIONS, USER
from broker.quotas.token_bucket import Bucket, Buckets, burst_seconds

DEFAULT, UNNAMED = None, False  # what a quota can say of a user or a client id, besides its name
REMEMBERED_TERMS = 512
Name = str | bool | None


class ClientQuotas:
    def __init__(self, settings: Settings) -> None:
        self._burst_seconds = burst_seconds(
            settings.quota_window_num, settings.quota_window_size_seconds
        )
        self._mutation_burst_seconds = (
            settings.controller_quota_window_num * settings.controller_quota_window_size_seconds
        )
        self._rates: dict[tuple[str, Name, Name], float] = {}  # by key, user and client id
        self._buckets = Buckets()
        self._terms = lru_cache(REMEMBERED_TERMS)(self._find_terms)

    def adopt(self, quotas: Iterable[Quota]) -> None:
        self._rates = {}
        self._terms.cache_clear()
        for quota in quotas:
            whom = quota.entity.get(USER, UNNAMED), quota.entity.get(CLIENT_ID, UNNAMED)
            for key, rate in quota.rates.items():
                self._rates[key, *whom] = rate

    def bucket(self, key: str, user: str, client_id: str) -> Bucket | None:
        terms = self._terms(key, user, client_id)
        return terms and self._buckets.filled(*terms, monotonic())

    def _find_terms(
        self, key: str, user: str, client_id: str
    ) -> tuple[Hashable, float, int] | None:
        """The bucket's name, rate and burst under the most specific quota, in Kafka's order.

        Clients that it does not tell apart share a bucket. A default gives each name its own.
        """
        seconds = self._mutation_burst_seconds if key == MUTATIONS else self._burst_seconds
        for whom in product((user, DEFAULT, UNNAMED), (client_id, DEFAULT, UNNAMED)):
            if rate := self._rates.get((key, *whom)):
                of_user = UNNAMED if whom[0] is UNNAMED else user
                of_client = UNNAMED if whom[1] is UNNAMED else client_id
                return (key, of_user, of_client), rate, seconds
        return None
