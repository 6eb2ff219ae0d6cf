"""What the tests of brokers with a bucket share."""

import json
from contextlib import suppress

from harness.batches import now_ms
from harness.waiting import wait_until
from tests.blackbox.test_restore import restore
from tests.broker.admin.api import Api
from tests.broker.cli.running import Commands

TIERED = {"remote.storage.enable": True, "local.retention.bytes": 0}


def settings_for(url, **more):
    """Keyword names stand for settings, with dots for the underscores."""
    settings = {"cordwood.bucket.url": url, "cordwood.bucket.interval.ms": 50}
    return settings | {name.replace("_", "."): value for name, value in more.items()}


def wait_for_point(broker):
    """Until the bucket has all that the broker has now. Returns the last point's time."""
    since_ms, api = now_ms(), Api(broker)

    def is_current():
        asked_ms, status = now_ms(), api.get("bucket")
        return asked_ms - status["age_ms"] > since_ms and status["last_point_ms"]

    return wait_until(is_current, "a point")


def locations(broker, topic):
    (partition,) = Commands(broker).json("explain", topic)["partitions"]
    return [each["location"] for each in partition["segments"]]


def tier_all(broker, topic):
    Commands(broker)("roll", topic)
    wait_until(lambda: not any(map(getsize, broker.partition_dir(topic).glob("*.log"))), "tiering")


def getsize(file):
    with suppress(FileNotFoundError):
        return file.stat().st_size


def restore_json(url, directory, *options):
    return json.loads(restore(url, directory, "--json", *options))


def requests_of(broker):
    lines = Api(broker).send("GET", "/metrics").body.decode().splitlines()
    counted = (each for each in lines if each.startswith("cordwood_bucket_requests_total"))
    return {line.split('"')[1]: float(line.split()[1]) for line in counted}


def files_in(folder, kind="*"):
    """`kind` is packs or points."""
    return sorted(each for each in folder.glob(f"*/{kind}/**/*") if each.is_file())


def holds(folder, words):
    def has_words(file):
        try:
            return words in file.read_bytes()
        except FileNotFoundError:
            return False

    return any(map(has_words, files_in(folder)))


def flip(file, position):
    with file.open("r+b") as opened:
        opened.seek(position)
        (byte,) = opened.read(1)
        opened.seek(position)
        opened.write(bytes([byte ^ 0xFF]))
