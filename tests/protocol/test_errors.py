from kio.schema.errors import ErrorCode as KioErrorCode

from protocol.errors import ErrorCode, KafkaError


def test_error_codes_agree_with_kio():
    theirs = {code.name.upper(): code.value for code in KioErrorCode}
    assert {name: ErrorCode[name] for name in theirs} == theirs


def test_an_error_reads_as_its_code_and_message():
    assert str(KafkaError(ErrorCode.INVALID_CONFIG)) == "INVALID_CONFIG"
    assert str(KafkaError(ErrorCode.INVALID_CONFIG, "no such key")) == "INVALID_CONFIG: no such key"
