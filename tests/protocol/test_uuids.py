import uuid

import pytest

from protocol.uuids import ZERO_UUID, random_uuid, uuid_from_text, uuid_to_text


@pytest.mark.parametrize(
    ("raw", "text"),
    [
        (ZERO_UUID, "AAAAAAAAAAAAAAAAAAAAAA"),
        ((1).to_bytes(16), "AAAAAAAAAAAAAAAAAAAAAQ"),
        (b"\xfb" + b"\xff" * 15, "-____________________w"),
    ],
)
def test_the_text_form_is_url_safe_base64_without_padding(raw, text):
    assert uuid_to_text(raw) == text
    assert uuid_from_text(text) == uuid_from_text(text + "==") == raw


@pytest.mark.parametrize("text", ["", "A" * 21, "A" * 23, "+" * 22, "é" * 22, "A" * 22 + "\n"])
def test_other_text_is_refused(text):
    with pytest.raises(ValueError, match="not a Kafka UUID"):
        uuid_from_text(text)


def test_random_ids_are_distinct_and_never_look_like_a_command_line_option():
    ids = {random_uuid() for _ in range(1000)}
    assert len(ids) == 1000
    assert all(uuid.UUID(bytes=raw).version == 4 for raw in ids)
    assert not any(uuid_to_text(raw).startswith("-") for raw in ids)
