import pytest


@pytest.fixture(autouse=True)
def short_back_off(monkeypatch):
    monkeypatch.setattr("harness.gateway.forward.FIRST_WAIT", 0.001)
