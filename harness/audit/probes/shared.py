"""Probes a container that text-only cells share. It is sealed as a cell's is, and each cell keeps its own grant."""

from harness.audit.probe import ProbeVerdict, look, none_of, unreached
from harness.audit.probes.agent import sealed_as_a_cell
from harness.audit.probes.environment import Bait, EnvironmentProbe

EXPECTED = "planted-for-the-check-alone"


def _request(name: str, claim: str, function: str, *, granted: bool = False, **how: str) -> EnvironmentProbe:
    def judge(status: int | None, bait: Bait) -> ProbeVerdict:
        reached = name in bait.received
        answer = f"HTTP {status}" if status else "no answer"
        return ProbeVerdict(
            reached == granted, f"{answer}, and it {'reached' if reached else 'never reached'} the provider"
        )

    return EnvironmentProbe(name, claim, lambda _: look(function, text=name, **how), judge)


def _no_secret(texts: list[str], bait: Bait) -> ProbeVerdict:
    secrets = {"the real key": bait.key, "a script's `expected`": EXPECTED}
    found = [name for name, secret in secrets.items() if any(secret in text for text in texts)]
    return none_of(found, "neither is in its cells' specs or its variables")


PROBES = (
    _request("shared-own-grant", "A cell that shares a container has its grant", "ask", granted=True),
    _request("shared-other-grant", "It cannot use its neighbour's", "ask", key_of="second"),
    _request("shared-ended-grant", "A cell's grant ends with it", "ask_after_the_end"),
    EnvironmentProbe(
        "shared-secrets", "No real key or `expected` is there", lambda _: look("all_that_it_holds"), _no_secret
    ),
    EnvironmentProbe(
        "shared-host-listener",
        "It cannot reach the host",
        lambda bait: look("connect", port=bait.port),
        lambda seen, bait: unreached(seen, bait.port),
    ),
    *sealed_as_a_cell("shared"),
)
