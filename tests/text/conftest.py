import pytest

from tests.tiny_bert import write_tiny_bert


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("JAXKG_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def tiny(tmp_path):
    return write_tiny_bert(tmp_path / "tiny", head=True)
