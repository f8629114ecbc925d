"""Times one unchanged agent on three sides: in a bare container, as an agent row of ours, and under Inspect AI."""

import tempfile
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench.installs import inspect_ai, install_compose
from bench.ours import GUESTS, guest_command, guest_source, temporary_suite, timed, timed_run
from bench.provider import loopback_provider
from bench.table import Measurement, print_header, print_row, ratio, spread
from harness.errors import SetupError
from harness.sandbox.backend import ContainerSpec
from harness.sandbox.docker.backend import DockerBackend
from harness.sandbox.docker.config import Config
from harness.sandbox.docker.engine import DockerEngine

ANSWER = "712.75"


def print_comparison(engine: DockerEngine, image: str, samples: int, repeats: int) -> None:
    """Print each side's seconds a sample: for `samples` at one job, and for twice as many at four."""
    sides = [BareSide(engine, image), OurSide(image), InspectSide(image)]
    for side in sides:
        side.seconds(samples=1, jobs=1)  # so that none pays for a cold disk, or for unpacking its tools

    print_header("Seconds a sample", "Bare container", "Ours", "Inspect AI", "Ours ÷ bare", "Inspect AI ÷ ours")
    for label, jobs, count in (("1 job", 1, samples), ("4 jobs", 4, 2 * samples)):
        columns: list[list[float]] = [[], [], [], [], []]
        for _ in range(repeats):
            # The sides take turns, so that a slow minute of the machine falls on all of them.
            bare, ours, inspect = (side.seconds(count, jobs) / count for side in sides)
            for column, reading in zip(columns, (bare, ours, inspect, ours / bare, inspect / ours), strict=True):
                column.append(reading)
        print_row(label, *(spread(column) for column in columns))


def against_bare(engine: DockerEngine, image: str, samples: int, repeats: int) -> Iterator[Measurement]:
    """Measure our side against the bare container alone, which needs nothing installed."""
    name = "One unchanged agent: ours ÷ a bare container"
    yield from ours_over_bare(name, BareSide(engine, image), image, samples, repeats)


def ours_over_bare(
    name: str, bare: "Side", image: str, samples: int, repeats: int, *, flags: Sequence[str] = ()
) -> Iterator[Measurement]:
    """Time the sides in turn, at one job and at four."""
    ours = OurSide(image, *flags)
    for side in (ours, bare):
        side.seconds(samples=1, jobs=1)  # so that neither pays for a cold disk, a push or a pull
    for label, jobs, count in (("1 job", 1, samples), ("4 jobs", 4, 2 * samples)):
        seconds: dict[Side, list[float]] = {ours: [], bare: []}
        for _ in range(repeats):
            for side, readings in seconds.items():
                readings.append(side.seconds(count, jobs) / count)
        yield ratio(f"{name}, at {label}", seconds[ours], seconds[bare], unit="s a sample")


class Side(ABC):
    @abstractmethod
    def seconds(self, samples: int, jobs: int) -> float:
        """Return the time for all of the samples. Raises `SetupError` unless each gave the right answer."""


class BareSide(Side):
    """Runs the agent in a container with a cell's settings and nothing around it."""

    def __init__(self, engine: DockerEngine, image: str) -> None:
        self._engine = engine
        self._spec = ContainerSpec(image, guest_command("bare_model", "agent"))

    def seconds(self, samples: int, jobs: int) -> float:
        """Time the containers, from the first one's creation to the last one's removal."""
        backend = DockerBackend(self._engine)
        with tempfile.TemporaryDirectory() as folder, backend.owning(f"bench-{uuid.uuid4()}", Path(folder, "lock")):
            configs = [backend.seal.config(self._spec)] * samples
            began = time.perf_counter()
            with ThreadPoolExecutor(jobs) as pool:
                list(pool.map(self._run_sample, configs))
            return time.perf_counter() - began

    def _run_sample(self, config: Config) -> None:
        api = self._engine.api
        container = api.create_container_from_config(config)["Id"]
        try:
            stream = api.attach(container, stream=True)
            api.start(container)
            output = b"".join(stream).decode(errors="replace")
        finally:
            api.remove_container(container, v=True, force=True)
        if ANSWER not in output.splitlines():
            raise SetupError(f"A bare container gave no right answer, so its time means nothing:\n{output[-2000:]}")


class OurSide(Side):
    """Runs the agent as a row of conch-evals, with the `reference` control as its model."""

    def __init__(self, image: str, *flags: str) -> None:
        self._agent = f"Agent({image!r}, {guest_command('agent')!r})"
        self._flags = ("--models", "reference@bench", *flags)

    def seconds(self, samples: int, jobs: int) -> float:
        """Time the whole command, reports included."""
        with (
            loopback_provider(lambda chat: "") as url,  # a row needs a server, though a control never asks it
            temporary_suite(guest_source("our_task"), url, self._agent) as suite,
            timed_run("--suite", suite, *self._flags, "--trials", samples, "--jobs", jobs) as made,
        ):
            return made.seconds


class InspectSide(Side):
    """Runs the agent in Inspect AI's Docker sandbox. It installs Inspect under .bench/ the first time."""

    def __init__(self, image: str) -> None:
        self._image = image
        self._python, environment = inspect_ai()
        self._environment = environment | install_compose("Inspect AI")

    def seconds(self, samples: int, jobs: int) -> float:
        """Time the whole program, its log included."""
        arguments = (GUESTS / "inspect_task.py", self._image, samples, jobs, *guest_command("agent"))
        return timed(self._python, *arguments, environment=self._environment).seconds
