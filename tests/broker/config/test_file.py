"""server.properties, as people save and type it."""

import codecs
import re
from pathlib import Path

import pytest

from broker.config.loading import load
from broker.config.settings import DECLARED
from broker.runtime.errors import StartupError
from harness.processes import REPOSITORY

CLEAN = "num.partitions=3\n# 日志\nlog.cleanup.policy=compact,delete\nbroker.rack=é\nnode.id=x\n"
GOOD = CLEAN.replace("=x", "=7")

SAVED_AS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "doubled-cr": lambda text: text.replace("\n", "\r\r\n"),
    "cr": lambda text: text.replace("\n", "\r"),
    "utf-16": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "utf-16-be": lambda text: codecs.BOM_UTF16_BE + text.encode("utf-16-be"),
    "utf-16-bare": lambda text: text.encode("utf-16-le"),
    "utf-32": lambda text: text.encode("utf-32"),
    "windows-1252": lambda text: text.encode("cp1252", errors="replace"),
    "no-last-newline": str.rstrip,
    "indented": lambda text: re.sub(r"(?m)^", " \t\xa0", text),
    "trailing-spaces": lambda text: text.replace("\n", " \t\xa0\n"),
    "spaced": lambda text: text.replace("=", "\xa0= ").replace(",", " , "),
    "colons": lambda text: text.replace("=", ": "),
    "only-spaces": lambda text: text.replace("=", " "),
    "comments": lambda text: text.replace("\n", "  # why, and = 5\n"),
    "comments-with-paths": lambda text: text.replace("\n", "  # see C:\\users\\\n"),
    "quoted": lambda text: re.sub(r"=(.*)", r'="\1"', text),
    "quoted-comments": lambda text: re.sub(r"=(.*)", r'="\1 # why"', text),
    "smart-quoted": lambda text: re.sub(r"=(.*)", "=\u201c\\1\u201d", text),
    "capital-keys": lambda text: re.sub(r"(?m)^.*=", lambda key: key[0].upper(), text),
}


@pytest.mark.parametrize("save", SAVED_AS.values(), ids=SAVED_AS)
def test_a_file_means_the_same_however_it_was_saved(load_file, save):
    static = load_file(save(GOOD))
    assert static.settings.model_dump(exclude_unset=True) == {
        "num_partitions": 3,
        "log_cleanup_policy": ("compact", "delete"),
        "broker_rack": "é",
        "node_id": 7,
    }
    assert not static.unknown
    with pytest.raises(StartupError, match=r"(?i)^server.properties line 5: node.id must be"):
        load_file(save(CLEAN))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "latin-1"])
@pytest.mark.parametrize("secret", ["©±¥£", "Ãa§§b©µ©", "äßaüÅøüöÅé", "^a^$%é"])
def test_a_secret_that_is_in_no_language_is_read_exactly(load_file, encoding, secret):
    static = load_file(f"cordwood.admin.token={secret}\n".encode(encoding))
    assert static.settings.cordwood_admin_token == secret


@pytest.mark.parametrize(
    ("line", "value"),
    [
        ("auto.create.topics.enable=FALSE#no", False),
        ("log.message.timestamp.type=logappendtime", "LogAppendTime"),
        ("log.cleanup.policy=Compact, DELETE,", ("compact", "delete")),
        ("log.cleanup.policy=", ()),
        ("log.cleanup.policy=compact,\\ \n    delete", ("compact", "delete")),
        ("log.cleaner.min.cleanable.ratio=.3 # low", 0.3),
        ("log.retention.ms=", None),
        ("log.dirs=/a#1, /b c  # two disks", ("/a#1", "/b c")),
        ("cordwood.admin.token='a #b'", "'a #b'"),
        ("cordwood.admin.token=a #b\\\n  c", "a #bc"),
        ("cordwood.admin.listener=", ""),
        ("node.id=2\n! node.id=5\\\n# node.id=6", 2),
        ("node.id=2\nnode.id=3", 3),
    ],
)
def test_a_line_means_what_its_writer_meant(load_file, line, value):
    static = load_file(line)
    assert static.settings.value_of(line.partition("=")[0]) == value
    assert not static.unknown


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("log.segment.bytes=1GB", "line 1: log.segment.bytes must be a whole number from 1048576"),
        ("\nsegment.bytes=5", "line 2: segment.bytes must be a whole number from 1048576"),
        ("log.dirs=a,\\\n b\nnum.partitions=1,000", "line 3: num.partitions .* but is '1,000'"),
        ("log.cleaner.min.cleanable.ratio=0,5", "must be a number from 0 up to 1, but is '0,5'"),
        ("log.cleaner.min.cleanable.ratio=NaN", "must be a number"),
        ("log.retention.hours=0", "not 0"),
        ("log.retention.ms=10\u00b3", "must be a whole number"),
        ("num.partitions=", "line 1: num.partitions must be"),
        ("delete.topic.enable=maybe", "must be true or false"),
        ("compression.type=zip", "must be one of producer, uncompressed, gzip"),
        ("listeners=localhost:9092", "NAME://host:port"),
        ("listeners=PLAINTEXT://:65536", "NAME://host:port"),
        ("listeners=", "no listener for clients"),
        ("listeners=INSIDE://:1", "INSIDE, which listener.security.protocol.map lacks"),
        ("listeners=PLAINTEXT://:1,plaintext://:2", "names PLAINTEXT twice"),
        ("advertised.listeners=OUTSIDE://a:1", "line 1: advertised.listeners names OUTSIDE"),
        ("node.id=1\nbroker.id=2", "line 2: broker.id differs from node.id"),
        ("group.max.session.timeout.ms=5", "line 1: group.max.session.timeout.ms is below"),
        ("cordwood.create.topics=a:b", r"name\[:partitions"),
        ("log.dirs=a\\u0000b", "line 1: log.dirs must be"),
        ("\nlog.dirs=C:\\users", "line 2: .*backslash"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "not a text file"),
        pytest.param("#" * (2**20 + 1), "larger than 1 MiB", id="huge"),
        pytest.param("word\n" * 1000, "line 201: more than 200 unknown keys", id="prose"),
    ],
)
def test_a_mistake_is_refused_by_name(load_file, content, message):
    with pytest.raises(StartupError, match=message):
        load_file(content)


@pytest.mark.parametrize(("name", "cause"), [("missing", "No such file"), (".", "Is a directory")])
def test_an_unreadable_file_is_named(tmp_path, name, cause):
    with pytest.raises(StartupError, match=f"cannot read {tmp_path / name}: {cause}"):
        load(tmp_path / name, {}, {})


def test_the_shipped_file_shows_the_true_defaults(load_file):
    shipped = (REPOSITORY / "config/server.properties").read_text()
    static = load_file(re.sub(r"(?m)^#(?=\w)", "", shipped))
    changed = [k for k in static.given if static.settings.value_of(k) != DECLARED[k].default]
    assert changed == [
        "log.dirs",
        "cordwood.replication.clamp",
        "group.initial.rebalance.delay.ms",
        "offsets.topic.segment.bytes",
    ]
    assert static.settings.data_dirs == [Path("cordwood-data").absolute()]
    assert not static.unknown and not static.inert
