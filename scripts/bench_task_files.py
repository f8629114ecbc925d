"""Compares the time to load 10,000 cases with the time to parse their file, in each format.

Each figure is the least processor time of three tries.
"""

import csv
import json
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import yaml

from harness import load_suite

CASES = 10_000
ROWS = [{"id": f"case-{n}", "question": f"What is {n} plus 7?", "sum": n + 7} for n in range(CASES)]
TEMPLATE = {
    "system": "You add numbers.",
    "prompt": "{{ question }}",
    "expect": [{"number": "{{ sum }}"}, {"matches": r"\b{{ sum }}\b"}, {"max_calls": 0}],
    "solution": [{"say": "It is {{ sum }}."}],
}


def write_yaml(tasks: Path) -> Callable[[], object]:
    """Write the cases inline, and return what parses them with PyYAML's quickest loader."""
    cases = []
    for row in ROWS:
        expect = [{"number": row["sum"]}, {"contains": str(row["sum"])}, {"max_calls": 0}]
        cases.append({"id": row["id"], "prompt": row["question"], "expect": expect, "solution": [{"say": row["sum"]}]})
    (tasks / "sums.yaml").write_text(yaml.safe_dump({"system": TEMPLATE["system"], "cases": cases}))
    return lambda: yaml.load((tasks / "sums.yaml").read_text(), Loader=yaml.CSafeLoader)


def write_csv(tasks: Path) -> Callable[[], object]:
    """Write the cases as CSV, and return what parses them."""
    (tasks / "sums.yaml").write_text(yaml.safe_dump({**TEMPLATE, "cases": "sums.csv"}))
    with (tasks / "sums.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, list(ROWS[0]))
        writer.writeheader()
        writer.writerows(ROWS)
    return lambda: list(csv.DictReader((tasks / "sums.csv").read_text().splitlines()))


def write_json_lines(tasks: Path) -> Callable[[], object]:
    """Write the cases as JSON Lines, and return what parses them."""
    (tasks / "sums.yaml").write_text(yaml.safe_dump({**TEMPLATE, "cases": "sums.jsonl"}))
    (tasks / "sums.jsonl").write_text("\n".join(map(json.dumps, ROWS)))
    return lambda: [json.loads(line) for line in (tasks / "sums.jsonl").read_text().splitlines()]


def seconds(work: Callable[[], object]) -> float:
    """Return the least processor time that the work took."""
    times = []
    for _ in range(3):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def measure(name: str, write: Callable[[Path], Callable[[], object]]) -> None:
    """Print one format's row."""
    with tempfile.TemporaryDirectory() as folder:
        tasks = Path(folder, "tasks")
        tasks.mkdir()
        parse = seconds(write(tasks))
        assert len(load_suite(folder).tasks) == CASES
        load = seconds(lambda: load_suite(folder))
    print(f"| {name} | {parse:.2f} | {load:.2f} |")


if __name__ == "__main__":
    print("| Format | Parse, s | Load, s |\n|---|---|---|")
    measure("YAML", write_yaml)
    measure("CSV", write_csv)
    measure("JSON Lines", write_json_lines)
