"""Uploads a stored experiment to Langfuse."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from harness.contract.results import Cell, Run
from harness.errors import SetupError, UsageError
from harness.langfuse_client import connected
from harness.store.layout import Output, load_record
from harness.text import one_line

if TYPE_CHECKING:
    from langfuse import Langfuse


def upload(run: Run, output: Output, variables: Mapping[str, str], warn: Callable[[str], None]) -> int:
    """Upload one experiment for each model, with an item for each scored cell, and return how many cells.

    A cell whose files cannot be read is named to `warn` and passed over.
    """
    allowed = {task.id for task in run.tasks if task.source in ("synthetic", "langfuse")}  # never `_local/`'s
    scored = [cell for cell in run.cells if cell.task in allowed and cell.scores]
    items, problems = {}, []
    for cell in scored:
        try:
            items[cell.id] = _item(run, cell, output)
        except (UsageError, OSError) as error:
            problems.append(one_line(f"{cell.id}: {error}", 600))
    if problems and not items:
        raise UsageError(f"No cell can be uploaded. {problems[0]}")
    for problem in problems:
        warn(problem)
    cells = [cell for cell in scored if cell.id in items]
    with connected(variables, "take the upload") as client:
        client.auth_check()  # or each batch would wait out its own retries
        for model in run.models:
            if own := {cell.id: cell for cell in cells if cell.model == model.name}:
                label = f"{model.name} (control)" if model.control else model.name
                _send(client, run, label, own, [items[name] for name in own])
    return len(cells)


def _item(run: Run, cell: Cell, output: Output) -> dict[str, Any]:
    record = load_record(output.require_cell_folder(run.id, cell))
    return {
        # The SDK tells items apart by their input, and each trial is one.
        "input": {
            "item": cell.task,
            "trial": cell.trial,
            "query": record.script.turns[0].text if record.script.turns else record.script.user,
        },
        "expected_output": record.expected,
        "metadata": {"cell": cell.id, "status": cell.status},
        "said": record.said,
    }


def _send(client: "Langfuse", run: Run, model: str, cells: Mapping[str, Cell], items: list[Any]) -> None:
    from langfuse import Evaluation

    def stored_answer(*, item: Any, **_: Any) -> Any:
        return item["said"]

    def stored_scores(*, metadata: Any, **_: Any) -> list[Evaluation]:
        scores = cells[metadata["cell"]].scores
        return [Evaluation(name=name, value=score.hits / score.samples) for name, score in scores.items()]

    mode = run.mode or "by item"
    sent = client.run_experiment(
        name=run.suite,
        run_name=f"{run.suite} {model} {run.id}",
        data=items,
        task=stored_answer,
        evaluators=[stored_scores],
        metadata={"run": run.id, "model": model, "mode": mode},
    )
    if not all(int(one.trace_id or "0", 16) for one in sent.item_results):
        raise SetupError("Langfuse's tracing is turned off. Unset LANGFUSE_TRACING_ENABLED and OTEL_SDK_DISABLED.")
