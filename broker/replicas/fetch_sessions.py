"""Fetch sessions: the partitions that a reader follows, remembered between its requests.

A request looks only at the partitions that may have news, so a reader pays nothing for quiet ones.
A request outside any session gets one that lasts until it is answered.
"""

import secrets
from collections.abc import Callable
from time import monotonic

from broker.replicas.partition import Partition
from broker.replicas.purgatory import Watcher
from protocol.errors import ErrorCode, KafkaError
from protocol.messages.fetch import FetchPartition, FetchRequest

NO_SESSION = 0
OPENING_EPOCH, CLOSING_EPOCH = 0, -1
MAX_EPOCH = 2**31 - 1
# A session may give way to a new one once it has been unused for this long.
STALE_SECONDS = 120
MAX_REMEMBERED_PARTITIONS = 250_000

Key = tuple[str, bytes, int]  # the topic's name or its id, and the partition


class Interest:
    """One partition of a session."""

    __slots__ = ("_session", "_watching", "asked", "key", "partition", "told")

    def __init__(self, session: "FetchSession", key: Key, asked: FetchPartition) -> None:
        self._session = session
        self._watching: set[Watcher] | None = None
        self.key = key
        self.asked = asked
        self.partition: Partition | None = None
        self.told: tuple[int, int, int] | None = None  # the bounds in the last reply

    def watch(self, watchers: set[Watcher] | None) -> None:
        if self._watching is not None and self._watching is not watchers:
            self._watching.discard(self)
        self._watching = watchers
        if watchers is not None:
            watchers.add(self)

    def notice(self) -> None:
        self._session.due[self] = None
        self._session.wake()


class FetchSession:
    __slots__ = (
        "by_id",
        "due",
        "epoch",
        "id",
        "interests",
        "on_news",
        "owner",
        "used_at",
    )

    def __init__(self, owner: str, by_id: bool) -> None:
        self.id = NO_SESSION
        self.epoch = OPENING_EPOCH  # of the last request
        self.owner = owner
        self.by_id = by_id
        self.used_at = 0.0
        self.interests: dict[Key, Interest] = {}
        self.due: dict[Interest, None] = {}  # those that may have news, in the order to serve them
        self.on_news: Callable[[], None] | None = None  # for the next `wake` alone

    def update(self, request: FetchRequest) -> None:
        interests = self.interests
        for topic in request.topics:
            for asked in topic.partitions:
                key = topic.topic, topic.topic_id, asked.partition
                if interest := interests.get(key):
                    interest.asked = asked
                else:
                    interest = interests[key] = Interest(self, key, asked)
                self.due[interest] = None
        for gone in request.forgotten_topics_data if self.epoch != OPENING_EPOCH else ():
            for index in gone.partitions:
                if interest := interests.pop((gone.topic, gone.topic_id, index), None):
                    interest.watch(None)
                    self.due.pop(interest, None)

    def wake(self) -> None:
        on_news, self.on_news = self.on_news, None
        if on_news is not None:
            on_news()

    def close(self) -> None:
        for interest in self.interests.values():
            interest.watch(None)
        self.interests.clear()
        self.due.clear()
        self.wake()


class FetchSessions:
    def __init__(self) -> None:
        self._sessions: dict[int, FetchSession] = {}  # the least recently used first
        self._remembered = 0
        self.waiting: set[Callable[[], None]] = set()  # each ends the wait of one request

    def clear(self) -> None:
        """Forgets every session. A request that waits in one still gets its answer."""
        self._sessions.clear()
        self._remembered = 0

    def answer_waiting(self) -> None:
        for give_up in list(self.waiting):
            give_up()

    def session_for(
        self, request: FetchRequest, owner: str, by_id: bool, slots: int
    ) -> FetchSession:
        """The session as the request leaves it. One without an id is the caller's to close."""
        known = self._sessions.get(request.session_id)
        if known is not None and known.owner != owner:
            known = None
        if request.session_epoch not in (OPENING_EPOCH, CLOSING_EPOCH):
            return self._continue(known, request, by_id)
        if known is not None:
            self._drop(known)
        session = FetchSession(owner, by_id)
        session.update(request)
        if request.session_epoch == OPENING_EPOCH and self._make_room(session, slots):
            while session.id == NO_SESSION or session.id in self._sessions:
                session.id = secrets.randbits(31)
            self._remembered += len(session.interests)
            self._keep(session)
        return session

    def _continue(
        self, session: FetchSession | None, request: FetchRequest, by_id: bool
    ) -> FetchSession:
        if session is None:
            raise KafkaError(ErrorCode.FETCH_SESSION_ID_NOT_FOUND)
        if request.session_epoch != session.epoch % MAX_EPOCH + 1:
            raise KafkaError(ErrorCode.INVALID_FETCH_SESSION_EPOCH)
        if by_id != session.by_id:
            raise KafkaError(ErrorCode.FETCH_SESSION_TOPIC_ID_ERROR)
        session.epoch = request.session_epoch
        session.wake()  # a request that its client gave up on
        self._remembered -= len(session.interests)
        session.update(request)
        self._remembered += len(session.interests)
        if self._remembered > MAX_REMEMBERED_PARTITIONS:
            self._drop(session)
            raise KafkaError(ErrorCode.FETCH_SESSION_ID_NOT_FOUND)
        if session.interests:
            self._keep(session)
        else:
            self._drop(session)
        return session

    def _make_room(self, session: FetchSession, slots: int) -> bool:
        if not session.interests:
            return False
        while (
            len(self._sessions) >= slots
            or self._remembered + len(session.interests) > MAX_REMEMBERED_PARTITIONS
        ):
            oldest = next(iter(self._sessions.values()), None)
            if oldest is None or monotonic() - oldest.used_at < STALE_SECONDS:
                return False
            self._drop(oldest)
        return True

    def _keep(self, session: FetchSession) -> None:
        session.used_at = monotonic()
        self._sessions.pop(session.id, None)
        self._sessions[session.id] = session

    def _drop(self, session: FetchSession) -> None:
        del self._sessions[session.id]
        self._remembered -= len(session.interests)
        session.id = NO_SESSION
        session.close()
