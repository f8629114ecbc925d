"""Where a cell's time goes, by the engine's events and the cell's own."""

import time
from collections import defaultdict
from statistics import median

from bench.ours import timed_run
from harness.sandbox.backend import RUN_LABEL
from harness.sandbox.docker.engine import DockerEngine
from harness.store.layout import load_record


def phases(engine: DockerEngine, task: str, cells: int) -> dict[str, float]:
    """Median seconds, at one job."""
    began, seconds = time.time(), defaultdict(list)
    with timed_run("--models", "reference", "--tasks", task, "--trials", cells, "--jobs", 1) as made:
        lives: dict[str, dict[str, float]] = defaultdict(dict)
        ours = {"type": "container", "label": f"{RUN_LABEL}={made.run.id}"}
        for event in engine.api.events(since=int(began), until=int(time.time()) + 1, filters=ours, decode=True):
            lives[event["Actor"]["ID"]][event["Action"]] = event["timeNano"] / 1e9
        for cell, life in zip(made.run.cells, lives.values(), strict=True):
            events = load_record(made.output.require_cell_folder(made.run.id, cell)).events
            asked = next(event.at for event in events if event.kind == "user")
            calls, results = (sum(event.at for event in events if event.kind == kind) for kind in ("call", "result"))
            spans = {
                "The engine starts the container": life["start"] - life["create"],
                "Python starts, imports Conch, and exits": life["die"] - life["start"] - events[-1].at,
                "SDKs are imported while the fixtures start": asked,
                "Model calls, the SDK's first included": events[-1].at - asked - (results - calls),
                "Tools, the browser's start included": results - calls,
                "The volume is read and the container removed": life["destroy"] - life["die"],
            }
            for name, span in spans.items():
                seconds[name].append(span)
    first = min(life["create"] for life in lives.values())
    return {name: median(spans) for name, spans in seconds.items()} | {
        "Once a run, before its first cell": first - began
    }
