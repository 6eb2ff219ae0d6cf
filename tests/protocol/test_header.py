import pytest
from kio.schema.request_header import v1, v2

from protocol.errors import MalformedMessage, UnencodableMessage
from protocol.header import (
    REQUEST_START,
    RequestHeader,
    read_request_header,
    read_response_header,
    request_frame,
    response_header_is_flexible,
    write_request_header,
    write_response_header,
)
from protocol.messages.api_versions import ApiVersionsRequest
from protocol.messages.produce import ProduceRequest
from tests.protocol.oracles import kio_bytes, kio_class
from tests.protocol.random_messages import APIS

both_layouts = pytest.mark.parametrize("flexible", [False, True])


@both_layouts
@pytest.mark.parametrize("client_id", [None, "", "caf\xe9", "x" * 300])
def test_request_headers_agree_with_kio(flexible, client_id):
    header = RequestHeader(3, 9, -5, client_id)
    expected = kio_bytes(
        (v2 if flexible else v1).RequestHeader(
            request_api_key=3, request_api_version=9, correlation_id=-5, client_id=client_id
        )
    )
    assert write_request_header(header, flexible) == expected
    assert REQUEST_START.unpack_from(expected) == (3, 9, -5)
    framed = memoryview(b"size" + expected + b"body")
    assert read_request_header(framed, 4, flexible) == (header, 4 + len(expected))


def test_tagged_fields_in_headers_are_skipped():
    tags = bytes.fromhex("02 00 01 ff 05 00")
    request = write_request_header(RequestHeader(3, 9, 1, "c"), False) + tags
    assert read_request_header(memoryview(request + b"body"), 0, True)[1] == len(request)
    assert read_response_header(memoryview(b"\0\0\0\7" + tags + b"body"), 0, True) == (7, 10)


@both_layouts
def test_a_header_cut_at_any_byte_is_malformed(flexible):
    request = write_request_header(RequestHeader(3, 9, 1, "client"), flexible)
    response = write_response_header(1, flexible)
    for data, read in (request, read_request_header), (response, read_response_header):
        for length in range(len(data)):
            with pytest.raises(MalformedMessage):
                read(memoryview(data[:length]), 0, flexible)


def test_a_client_id_with_an_impossible_length_is_refused():
    with pytest.raises(MalformedMessage, match="client id has the negative length"):
        read_request_header(memoryview(bytes(8) + b"\xff\xfe"), 0, False)
    with pytest.raises(UnencodableMessage, match="client id"):
        write_request_header(RequestHeader(0, 0, 0, "x" * 32768), False)


def test_a_request_frame_is_size_header_and_body():
    frame = request_frame(ApiVersionsRequest("n", "v"), 3, 7, "c")
    assert frame == bytes.fromhex("00000011  0012 0003 00000007 0001 63 00  026e 0276 00")


def test_a_flexible_response_header_ends_in_a_tag_section():
    assert write_response_header(7, False) == bytes.fromhex("00000007")
    assert write_response_header(7, True) == bytes.fromhex("00000007 00")
    assert read_response_header(memoryview(write_response_header(7, True)), 0, True) == (7, 5)


def test_response_headers_are_flexible_with_their_body_except_for_api_versions():
    assert not response_header_is_flexible(ApiVersionsRequest, 4)
    assert not response_header_is_flexible(ProduceRequest, 8)
    for request, response in APIS.items():
        newest = request.VERSIONS[-1]
        expected = kio_class(response, newest).__header_schema__.__flexible__
        assert response_header_is_flexible(request, newest) == expected
