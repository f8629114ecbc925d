"""Langfuse, through its own SDK: items from a managed dataset, and the upload of a stored run.

Its errors can quote an item, so they are told by their kind alone and its log is never printed.
"""

import importlib.util
import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from harness.contract.results import Cell, Run
from harness.errors import SetupError, UsageError
from harness.store.layout import Output, load_record
from harness.suite.experiment import Experiment
from harness.suite.loaders.dataset import DatasetEntry, entry_of

if TYPE_CHECKING:
    from langfuse import Langfuse

KEYS = ("LANGFUSE_PUBLIC_KEY", "LANGFUSE_SECRET_KEY")
NO_KEYS = f"{' and '.join(KEYS)} are not both set"
ENVIRONMENT = "sdk-experiment"  # where the SDK puts an experiment's traces; the scores go with them


def has_keys(environment: Mapping[str, str]) -> bool:
    """Raises `UsageError` if they are set but the SDK is not installed."""
    if not all(environment.get(name, "").strip() for name in KEYS):
        return False
    if not importlib.util.find_spec("langfuse"):
        raise UsageError("Langfuse's SDK is not installed. Install the extra: pip install 'conch-evals[langfuse]'")
    return True


def managed_items(
    name: str, experiment: Experiment, environment: Mapping[str, str], say: Callable[[str], None]
) -> list[DatasetEntry]:
    """The dataset's active items. A bad one is named and left out, since it cannot be mended in the checkout."""
    if not has_keys(environment):
        say(f"{NO_KEYS}, so the dataset {name} is left out.")
        return []
    with _connected(environment, f"read the dataset {name}") as client:
        items = client.get_dataset(name).items
    entries = []
    for item in sorted((item for item in items if item.status == "ACTIVE"), key=lambda item: item.id):
        fields = item.input if isinstance(item.input, dict) else {"query": item.input}
        label = item.expected_output if isinstance(item.expected_output, dict) else {"kind": item.expected_output}
        value = {"id": item.id, "kind": label.get("kind")} | fields
        try:
            entries.append(entry_of(value, experiment, "langfuse", f"Langfuse's {name}, item {item.id}"))
        except UsageError as error:
            say(f"Left out: {error}")
    say(f"Private items from Langfuse's {name}: {len(entries)}")
    return entries


def upload(run: Run, output: Output, environment: Mapping[str, str]) -> int:
    """One of Langfuse's experiments for each model, and an item for each scored cell. Returns how many cells."""
    allowed = {task.id for task in run.tasks if task.source in ("synthetic", "langfuse")}  # never `_local/`'s
    cells = [cell for cell in run.cells if cell.task in allowed and cell.scores]
    items = {cell.id: _item(run, cell, output) for cell in cells}
    with _connected(environment, "take the upload") as client:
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
        "input": {"item": cell.task, "trial": cell.trial, "query": record.script.turns[0].text},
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

    mode = (run.experiment and run.experiment.mode) or "by item"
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


class _Failures(logging.Handler):
    """The SDK sends in the background, and reports what it drops only to its log."""

    count = 0

    def emit(self, record: logging.LogRecord) -> None:
        self.count += record.levelno >= logging.ERROR


@contextmanager
def _connected(environment: Mapping[str, str], purpose: str) -> Iterator["Langfuse"]:
    from langfuse import Langfuse

    failures = _Failures()
    for logger in map(logging.getLogger, ("langfuse", "opentelemetry")):
        logger.handlers, logger.propagate = [failures], False
    public, secret = (environment[name].strip() for name in KEYS)
    url = (environment.get("LANGFUSE_BASE_URL") or environment.get("LANGFUSE_HOST") or "").strip() or None
    advice = "Check its keys, LANGFUSE_BASE_URL and any dataset's name."
    try:
        client = Langfuse(public_key=public, secret_key=secret, base_url=url, environment=ENVIRONMENT, sample_rate=1)
        yield client
        client.flush()
    except SetupError:
        raise
    except Exception as error:
        kind = f"HTTP {status}" if (status := getattr(error, "status_code", None)) else type(error).__name__
        raise SetupError(f"Langfuse did not {purpose} ({kind}). {advice}") from None
    if failures.count:
        raise SetupError(f"Langfuse did not {purpose} in full: some requests failed.")
