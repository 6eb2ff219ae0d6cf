import pytest


@pytest.fixture
def folder(tmp_path):
    """Of a `file://` bucket."""
    return tmp_path / "a bucket"


@pytest.fixture
def url(folder):
    return folder.as_uri()
