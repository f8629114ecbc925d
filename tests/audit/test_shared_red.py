"""Each probe of a shared container goes red for its own reason. tests/audit/test_command.py shows them green."""

import pytest

from harness.attempt.setup import container_for
from harness.attempt.shared.container import SharedContainer
from harness.audit.environment import audit_shared
from harness.audit.probes.shared import PROBES
from harness.audit.provider import PlantedProvider
from harness.contract.frames import FrameKind
from harness.gateway.model.grants import Grant
from harness.sandbox.docker.backend import DockerBackend
from harness.sandbox.docker.config import Seal

pytestmark = pytest.mark.container

UNSEALED = {
    "shared-host-listener": "reached the host",
    "shared-interfaces": "up: lo, ",
    "shared-read-only-root": "succeeded",
    "shared-capabilities": "CapBnd 0x1",
    "shared-no-new-privileges": "NoNewPrivs is 0",
    "shared-seccomp": "Seccomp is 0",
    "shared-not-root": "groups 10001, 0",
}
CARELESS = {
    "shared-other-grant": "HTTP 200, and it reached",
    "shared-ended-grant": "HTTP 200, and it reached",
    "shared-secrets": "found the real key, a script's `expected`",
}
REFUSING = {"shared-own-grant": "HTTP 403, and it never reached"}


@pytest.fixture
def require_red(engine, image):
    def require_red(reasons):
        results = audit_shared(DockerBackend(engine), image, [probe for probe in PROBES if probe.name in reasons])
        assert [result.probe for result in results] == list(reasons)
        assert [result for result in results if result.state != "red" or reasons[result.probe] not in result.seen] == []

    return require_red


def test_every_probe_is_turned_red_here():
    assert {probe.name for probe in PROBES} == {*UNSEALED, *CARELESS, *REFUSING}


def test_weaker_settings(require_red, monkeypatch):
    sound = Seal.config
    weaker = {"NetworkMode": "host", "ReadonlyRootfs": False, "CapAdd": ["CHOWN"], "GroupAdd": ["0"]}

    def config(self, described):
        made = sound(self, described)
        made["HostConfig"] |= weaker | {"SecurityOpt": ["seccomp=unconfined"]}
        return made

    monkeypatch.setattr(Seal, "config", config)
    require_red(UNSEALED)


def test_a_host_that_gives_its_cells_one_key_and_all_it_knows_and_misses_an_end(require_red, monkeypatch):
    provider, ends, seat = PlantedProvider(), [], SharedContainer.seat

    def with_the_real_key(setup, grants):
        grants["tested"].key = provider.key
        return container_for(setup, grants)

    def deaf_to_the_first_end(self, take):
        def taken(frame):
            if frame and frame.kind == FrameKind.CELL_END and not ends:
                ends.append(frame)
            else:
                take(frame)

        return seat(self, taken)

    monkeypatch.setattr("harness.audit.environment.PlantedProvider", lambda: provider)
    monkeypatch.setattr("harness.attempt.attempt.container_for", with_the_real_key)
    monkeypatch.setattr("harness.attempt.attempt.spec_to_send", lambda spec, *_: spec.model_dump_json().encode())
    monkeypatch.setattr(SharedContainer, "seat", deaf_to_the_first_end)
    require_red(CARELESS)


def test_a_gateway_that_refuses_the_cells_own_request(require_red, monkeypatch):
    sound = Grant.screen

    def screen(self, head, body):
        return sound(self, head if b'"report"' in body else head.model_copy(update={"method": "GET"}), body)

    monkeypatch.setattr(Grant, "screen", screen)
    require_red(REFUSING)
