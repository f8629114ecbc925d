"""Writes each cell as a trajectory in the Agent Trajectory Interchange Format, v1.8."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from harness.analysis.formatting import plural
from harness.contract.events import Event
from harness.contract.results import Cell, Run
from harness.contract.roles import Role
from harness.errors import UsageError
from harness.store.cell_files import read_events, read_image
from harness.store.files import write_atomically
from harness.store.layout import Output
from harness.text import one_line

Json = dict[str, Any]
ImagePart = Callable[[str], Json | None]


def write_atif(run: Run, output: Output, target: Path, warn: Callable[[str], None]) -> str:
    """Write `<cell>/trajectory.json` and its screenshots for each cell that has events.

    A cell whose files cannot be read is named to `warn` and passed over.
    """
    written = 0
    for cell in run.all_cells:
        if cell.private or not cell.attempts:
            continue
        try:
            folder = output.require_cell_folder(run.id, cell)
            events = read_events(folder)
        except (UsageError, OSError) as error:
            warn(one_line(f"{cell.id}: {error}", 600))
            continue
        if events:
            document = trajectory(run, cell, events, partial(_copy_image, folder, target / cell.id))
            write_atomically(target / cell.id / "trajectory.json", json.dumps(document, indent=1) + "\n")
            written += 1
    if written:
        return plural(written, "trajectory", "trajectories")
    if all(cell.private for cell in run.cells):
        raise UsageError(f"Every item of run {run.id} is private, so it has no trajectory to export.")
    raise UsageError(f"No cell has events in {output.run_folder(run.id)}. Check --out, or choose a --run.")


def _copy_image(source: Path, target: Path, name: str) -> Json | None:
    image = read_image(source, name)
    if image is None:
        return None
    (target / "images").mkdir(parents=True, exist_ok=True)
    (target / "images" / name).write_bytes(image.data)
    return {"type": "image", "source": {"media_type": f"image/{image.kind}", "path": f"images/{name}"}}


def trajectory(run: Run, cell: Cell, events: list[Event], image_part: ImagePart) -> Json:
    """Return one cell's trajectory. `image_part` stores a screenshot and gives the content part that names it."""
    model = next((model for model in run.models if model.name == cell.model), None)
    names = {helper.role: helper.model for helper in cell.helpers}
    names["tested"] = (model and model.model_id) or cell.model
    steps = _steps(events, names, image_part)
    metrics: Json = {
        "total_prompt_tokens": cell.tokens.input,
        "total_completion_tokens": cell.tokens.output,
        "total_cached_tokens": cell.tokens.cached,
        "total_steps": len(steps),
    }
    if cell.cost_usd is not None:
        metrics["total_cost_usd"] = cell.cost_usd
    return {
        "schema_version": "ATIF-v1.8",
        "session_id": f"{run.id}/{cell.id}",
        "agent": {"name": "conch", "version": cell.image or run.image or "unknown", "model_name": names["tested"]},
        "steps": [{"step_id": number, **step} for number, step in enumerate(steps, 1)],
        "final_metrics": metrics,
        "extra": {
            **cell.model_dump(include={"model", "task", "trial", "status", "cause", "reason", "rerun", "refusals"}),
            "control": bool(model and model.control),
            "cost_estimated": cell.cost_estimated,
            **({"reused_replies": cell.reused_replies} if cell.reused_replies else {}),
            "partial_run": bool(run.partial),
        },
    }


def _steps(events: list[Event], names: dict[Role, str], image_part: ImagePart) -> list[Json]:
    steps: list[Json] = []
    turn: Json | None = None  # the agent's step that calls and results belong to, though a note may follow it
    for event in events:
        if event.kind == "history":
            source = "user" if event.name == "user" else "agent"
            steps.append({"source": source, "message": event.text, "is_copied_context": True})
        elif event.kind == "user":
            steps.append({"source": "user", "message": _content(event, image_part)})
            if event.attachments:
                steps[-1]["extra"] = {"attachments": event.attachments}
            turn = None
        elif event.role == "user":  # the format has calls only for the agent
            said = event.model_dump(mode="json", include={"name", "arguments"}, exclude_defaults=True)
            steps.append({"source": "system", "message": event.text, "extra": {f"user_{event.kind}": said}})
        elif event.kind in ("note", "end", "refusal"):
            steps.append({"source": "system", "message": event.text, "extra": {event.kind: event.name}})
        else:
            if event.kind == "reply" or turn is None:
                turn = {"source": "agent", "model_name": names.get(event.role, event.role), "message": ""}
                steps.append(turn)
            _add_to_turn(turn, event, image_part)
    return steps


def _content(event: Event, image_part: ImagePart) -> str | list[Json]:
    images = [part for name in event.images if (part := image_part(name))]
    return [{"type": "text", "text": event.text}, *images] if images else event.text


def _add_to_turn(turn: Json, event: Event, image_part: ImagePart) -> None:
    if event.kind == "reply":
        turn["message"] = event.text
        if event.reasoning:
            turn["reasoning_content"] = event.reasoning
    elif event.kind == "call":
        arguments = event.model_dump(mode="json")["arguments"]  # as JSON, which has no NaN
        call = {"tool_call_id": event.call_id, "function_name": event.name, "arguments": arguments}
        turn.setdefault("tool_calls", []).append(call)
    else:
        result: Json = {"content": _content(event, image_part)}
        if any(call["tool_call_id"] == event.call_id for call in turn.get("tool_calls", [])):
            result["source_call_id"] = event.call_id
        if event.failed:
            result["extra"] = {"failed": True}
        turn.setdefault("observation", {"results": []})["results"].append(result)
