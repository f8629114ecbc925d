"""Loads an experiment's items from a dataset that is managed in Langfuse."""

import logging
from collections.abc import Mapping

from harness.errors import UsageError
from harness.langfuse_client import NO_KEYS, connected, has_keys
from harness.suite.experiment import Experiment
from harness.suite.loaders.dataset import DatasetEntry, entry_of

log = logging.getLogger(__name__)


def managed_items(name: str, experiment: Experiment, variables: Mapping[str, str]) -> list[DatasetEntry]:
    """Read the dataset's active items. A bad one is named and left out, since the checkout cannot mend it."""
    if not has_keys(variables):
        log.info(f"{NO_KEYS}, so the dataset {name} is left out.")
        return []
    with connected(variables, f"read the dataset {name}") as client:
        items = client.get_dataset(name).items
    entries = []
    for item in sorted((item for item in items if item.status == "ACTIVE"), key=lambda item: item.id):
        fields = item.input if isinstance(item.input, dict) else {"query": item.input}
        label = item.expected_output if isinstance(item.expected_output, dict) else {"kind": item.expected_output}
        value = {"id": item.id, "kind": label.get("kind")} | fields
        try:
            entries.append(entry_of(value, experiment, "langfuse", f"Langfuse's {name}, item {item.id}"))
        except UsageError as error:
            log.info(f"Left out: {error}")
    log.info(f"Private items from Langfuse's {name}: {len(entries)}")
    return entries
