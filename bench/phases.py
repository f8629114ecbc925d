"""Shows where a cell's time goes, from the engine's events and the cell's own."""

import time
from collections import defaultdict
from statistics import median

from bench.ours import timed_run
from bench.table import print_header, print_row
from harness.sandbox.backend import RUN_LABEL
from harness.sandbox.docker.engine import DockerEngine
from harness.store.layout import load_record


def print_phases(engine: DockerEngine, cells: int) -> None:
    """Print the median seconds of each phase, at one job, for a task with an app and one with the browser."""
    app = _phases(engine, "app-tool", cells)
    form = _phases(engine, "form", cells)
    print_header("Seconds", "`app-tool`", "`form`")
    for name in app:
        print_row(name, f"{app[name]:.2f}", f"{form[name]:.2f}")


def _phases(engine: DockerEngine, task: str, cells: int) -> dict[str, float]:
    began = time.time()
    readings = defaultdict(list)
    with timed_run("--models", "reference", "--tasks", task, "--trials", cells, "--jobs", 1) as made:
        containers = _container_events(engine, made.run.id, since=began)
        for cell, container in zip(made.run.cells, containers, strict=True):
            events = load_record(made.output.require_cell_folder(made.run.id, cell)).events
            first_message = next(event.at for event in events if event.kind == "user")
            ended = events[-1].at
            # Each result follows its call, so the difference of the sums is the time spent in tools.
            in_tools = sum(event.at for event in events if event.kind == "result")
            in_tools -= sum(event.at for event in events if event.kind == "call")
            phases = {
                "The engine starts the container": container["start"] - container["create"],
                "Python starts, imports Conch, and exits": container["die"] - container["start"] - ended,
                "The fixtures start, and the provider's SDK is imported": first_message,
                "Model calls": ended - first_message - in_tools,
                "Tools, the browser's start included": in_tools,
                "The volume is read and the container removed": container["destroy"] - container["die"],
            }
            for name, seconds in phases.items():
                readings[name].append(seconds)

    medians = {name: median(seconds) for name, seconds in readings.items()}
    medians["Once a run, before its first cell"] = containers[0]["create"] - began
    return medians


def _container_events(engine: DockerEngine, run_id: str, since: float) -> list[dict[str, float]]:
    """Return, for each of a run's containers in order, when it was created, started, died and destroyed."""
    containers: dict[str, dict[str, float]] = defaultdict(dict)
    filters = {"type": "container", "label": f"{RUN_LABEL}={run_id}"}
    for event in engine.api.events(since=int(since), until=int(time.time()) + 1, filters=filters, decode=True):
        containers[event["Actor"]["ID"]][event["Action"]] = event["timeNano"] / 1e9
    return list(containers.values())
