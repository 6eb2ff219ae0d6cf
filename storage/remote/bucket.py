"""A prefix in a bucket, through obstore. Every method blocks, and may be called on any thread."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from datetime import timedelta
from itertools import islice
from pathlib import Path
from threading import Thread
from typing import Any, TypeVar
from urllib.parse import unquote, urlsplit

import obstore
from obstore.exceptions import NotFoundError
from obstore.store import LocalStore, ObjectStore, from_url

from storage.fs.files import Bytes, Files
from storage.remote.errors import BucketError, DamagedObject

T = TypeVar("T")
R = TypeVar("R")

READS_AT_ONCE = 8
# Callers try again by themselves, with newer data.
_RETRY: Any = {"max_retries": 3, "retry_timeout": timedelta(seconds=30)}
_S3_REFUSAL = re.compile(r"<Code>(.+?)</Code> ?<Message>(.+?)</Message>")


class Bucket:
    def __init__(self, url: str) -> None:
        """Sends nothing yet."""
        self.url = url
        self.requests = Counter(dict.fromkeys(("put", "get", "list", "delete"), 0))
        self.sent_bytes = self.sent_pack_bytes = 0
        self._closed: Future[Any] = Future()
        parts = urlsplit(url)
        self.folder = Path(unquote(parts.path)) if parts.scheme == "file" else None
        self._store: ObjectStore | None = None

    def create(self) -> None:
        """Makes a `file://` bucket's folder, but not those above it: they may be a mount point."""
        if folder := self.folder:
            self._call(lambda: folder.mkdir(0o700, exist_ok=True))

    def remove_unfinished(self, pattern: str) -> None:
        """What a crash left of such objects in a `file://` bucket, where no listing shows it."""
        if folder := self.folder:
            self._call(lambda: list(map(Path.unlink, folder.glob(f"{pattern}#*"))))

    def put(self, name: str, content: Bytes) -> None:
        self._call(lambda: obstore.put(self._open("put"), name, content, use_multipart=False))
        self.sent_bytes += len(content)
        if folder := self.folder:
            self._call(lambda: _sync(folder, name))

    def get(self, name: str) -> bytes:
        return self._call(lambda: obstore.get(self._open("get"), name).bytes().to_bytes(), name)

    def get_range(self, name: str, position: int, size: int) -> memoryview:
        def read() -> memoryview:
            store = self._open("get")
            return memoryview(obstore.get_range(store, name, start=position, length=size))

        return self._call(read, name)

    def sizes(self, prefix: str, after: str | None = None) -> dict[str, int]:
        """Of all objects below a folder, by name."""

        def list_all() -> dict[str, int]:
            pages = obstore.list(self._open("list"), prefix, offset=after, chunk_size=1000)
            return {each["path"]: each["size"] for page in pages for each in page}

        return self._call(list_all)

    def folders(self, prefix: str | None = None) -> list[str]:
        found = self._call(lambda: obstore.list_with_delimiter(self._open("list"), prefix))
        return sorted(each.rpartition("/")[2] for each in found["common_prefixes"])

    def delete(self, names: Sequence[str]) -> None:
        """Another broker may be deleting the same."""
        try:
            if names:
                self._call(lambda: obstore.delete(self._open("delete"), names), names[0])
        except DamagedObject:
            for name in names if len(names) > 1 else ():
                self.delete([name])

    @property
    def is_closed(self) -> bool:
        return self._closed.done()

    def close(self) -> None:
        """Fails all calls, those that are waiting too."""
        if not self._closed.done():
            self._closed.set_result(None)

    def _open(self, request: str) -> ObjectStore:
        self.requests[request] += 1
        if self._store is None and self.folder:
            self._store = LocalStore(self.folder)
        elif self._store is None:
            # Any `client_options` would replace those in the environment.
            self._store = from_url(self.url, retry_config=_RETRY)
        return self._store

    def _call(self, request: Callable[[], T], needed: str | None = None) -> T:
        """On a thread of its own: obstore cannot be interrupted and a stop must not wait."""
        result: Future[T] = Future()

        def run() -> None:
            try:
                result.set_result(request())
            except BaseException as error:
                result.set_exception(error)

        if not self._closed.done():
            Thread(target=run, name="bucket request", daemon=True).start()
            wait([result, self._closed], return_when=FIRST_COMPLETED)
        if not result.done():
            raise BucketError("the broker is stopping")
        if (error := result.exception()) is None:
            return result.result()
        if needed and isinstance(error, FileNotFoundError | NotFoundError):
            raise DamagedObject(needed, "is missing")
        raise BucketError(f"{self.url}: {_cause_of(error)}")


def read_ahead(read: Callable[[T], R], wanted: Iterable[T]) -> Iterator[R]:
    """`map`, with several requests under way."""
    waiting = iter(wanted)
    with ThreadPoolExecutor(READS_AT_ONCE, "bucket read") as threads:
        reads = [threads.submit(read, each) for each in islice(waiting, READS_AT_ONCE)]
        while reads:
            yield reads.pop(0).result()
            reads += (threads.submit(read, each) for each in islice(waiting, 1))


def _cause_of(error: BaseException) -> str:
    text = " ".join(str(error).partition("\n\nDebug source")[0].split())
    if not isinstance(error, Exception):  # obstore panics
        return f"the endpoint or a credential is malformed ({text})"
    if refusal := _S3_REFUSAL.search(text):
        return f"{refusal[2].rstrip('.')} ({refusal[1]})"
    if "http://" in text and text.endswith("builder error"):
        return "an http:// endpoint needs AWS_ALLOW_HTTP=true"
    if "Unable to canonicalize" in text:
        return "there is no such folder"
    return text


def _sync(folder: Path, name: str) -> None:
    """obstore does not, and a local segment goes once its copy is confirmed."""
    files = Files()
    files.sync(files.open(str(folder / name)))
    while name:
        name = os.path.dirname(name)
        files.sync_directory(files.open_directory(str(folder / name)))
