import pytest

from tests.gateway.rig import WebListener


@pytest.fixture
def listen():
    """Starts a `WebListener`, and stops it after the test."""
    started = []

    def start(*args, **kwargs):
        started.append(WebListener(*args, **kwargs))
        return started[-1]

    yield start
    for listener in started:
        listener.close()
