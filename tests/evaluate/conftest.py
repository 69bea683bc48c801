import pytest

from tests.evaluate.world import Oracle


@pytest.fixture(autouse=True)
def oracle(monkeypatch):
    monkeypatch.setattr(Oracle, "answered", [], raising=False)
    monkeypatch.setattr(Oracle, "trouble", lambda prompt: None)
    return Oracle
