"""Renders a run as JUnit XML: a suite for each model, a case for each trial, and a suite for the gates."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from harness.analysis.formatting import plural
from harness.contract.results import Run
from harness.report.group import Group
from harness.report.summary import Summary, cell_command
from harness.store.files import write_atomically
from harness.store.layout import Output
from harness.text import one_line, printable

_TAGS = {"fail": "failure", "error": "error", "skipped": "skipped", "failed": "failure", "not enforced": "skipped"}


def write_junit(run: Run, output: Output, target: Path, warn: Callable[[str], None]) -> str:
    write_atomically(target, render_junit(Summary(run), output))
    return plural(len(run.cells), "cell")


def render_junit(summary: Summary, output: Output) -> str:
    run = summary.run
    root = Element("testsuites", name=f"conch-evals {run.id} (partial)" if run.partial else f"conch-evals {run.id}")
    for model in summary.models:
        suite = SubElement(root, "testsuite", name=one_line(summary.label(model.name)))
        for cell in summary.totals[model.name].cells:
            name = cell.task if run.trials == 1 else f"{cell.task} (trial {cell.trial})"
            case = _add_case(suite, name, cell.status, cell.reason, cell.seconds)
            if cell.status != "skipped":
                SubElement(case, "system-out").text = Group([cell]).figures
            if cell.status in ("fail", "error"):
                case[0].set("type", one_line(cell.cause))
                case[0].text = printable(f"{cell.reason}\n{cell_command('repro', cell, run, output)}")
    gates = SubElement(root, "testsuite", name="gates")
    for gate in summary.review.gates:
        _add_case(gates, f"{gate.name} {summary.label(gate.model or '')}", gate.state, gate.detail)
    for finding in summary.findings.get("regression", []):
        _add_case(gates, f"regression of {summary.label(finding.model)} on {finding.task}", "failed", finding.detail)
    for element in (root, *root):
        _set_counts(element)
    indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{tostring(root, encoding="unicode")}\n'


def _add_case(suite: Element, name: str, status: str, message: str, seconds: float = 0) -> Element:
    case = SubElement(suite, "testcase", classname=suite.attrib["name"], name=one_line(name), time=f"{seconds:.3f}")
    if status in _TAGS:
        SubElement(case, _TAGS[status], message=one_line(message))
    return case


def _set_counts(element: Element) -> None:
    tags = Counter(child.tag for child in element.iter())
    for attribute, tag in {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}.items():
        element.set(attribute, str(tags[tag]))
    element.set("time", f"{sum(float(case.attrib['time']) for case in element.iter('testcase')):.3f}")
