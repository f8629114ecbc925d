"""A run, arranged for reading. The terminal, Markdown and HTML reports all draw from this."""

import shlex
from collections import Counter, defaultdict
from functools import cached_property

from harness.analysis import rates
from harness.analysis.formatting import listed, plural, short_digest, usd_total
from harness.analysis.history import by_pair
from harness.analysis.stats import Tally
from harness.contract.results import Cell, ModelInfo, Run
from harness.contract.review import Finding, Gate, Review
from harness.paths import DEFAULT_OUT
from harness.report.group import Group
from harness.store.layout import Output


class Summary:
    def __init__(self, run: Run) -> None:
        self.run = run
        self.review = run.review or Review()
        self.noun = "Item" if run.experiment else "Task"
        named = {cell.model: ModelInfo(name=cell.model) for cell in run.cells}
        infos = {model.name: model for model in run.models}
        infos |= {name: model for name, model in named.items() if name not in infos}
        self.models = sorted(infos.values(), key=lambda model: model.control)
        self.controls = run.controls
        self.tasks = list(dict.fromkeys([task.id for task in run.tasks] + [cell.task for cell in run.cells]))
        self._squares = {pair: Group(cells) for pair, cells in by_pair(run.cells).items()}
        self.totals = {name: Group([cell for cell in run.cells if cell.model == name]) for name in infos}
        # A model with nothing to show takes no column: it is under "Skipped".
        self.columns = [model.name for model in self.models if self.totals[model.name].started]
        self.failed_gates = [gate for gate in self.review.gates if gate.state == "failed"]
        self.other_gates = [gate for gate in self.review.gates if gate.state != "failed"]
        self.findings: dict[str, list[Finding]] = {}  # by kind
        for finding in self.review.findings:
            self.findings.setdefault(finding.kind, []).append(finding)

    def square(self, model: str, task: str) -> Group:
        return self._squares.get((model, task)) or Group([])

    def label(self, model: str) -> str:
        return f"{model} (control)" if model in self.controls else model

    def gate_line(self, gate: Gate) -> str:
        return f"{gate.name}{f' for {self.label(gate.model)}' if gate.model else ''}: {gate.detail}"

    @property
    def measured(self) -> bool:
        return any(total.tally.measured for total in self.totals.values())

    @property
    def tone(self) -> str:
        return "fail" if self.review.failed else "pass" if self.measured and not self.run.partial else "mixed"

    @property
    def verdict(self) -> str:
        counts = Counter(finding.kind for finding in self.review.findings)
        if self.review.failed:
            causes = [(counts["regression"], "confirmed regression"), (len(self.failed_gates), "failed gate")]
            text = "Failed: " + " and ".join(plural(number, noun) for number, noun in causes if number)
        elif not self.measured:
            text = "Nothing was measured"
        else:
            text = "No gate failed"
        rest = [f"{number:,} {kind}" for kind, number in counts.items() if kind != "regression"]
        moved = Counter(shift.verdict for shift in self.review.shifts)
        rest += [f"{plural(moved[way], 'rate')} {way}" for way in ("worse", "better") if moved[way]]
        return ("Partial run. " if self.run.partial else "") + text + (f" ({', '.join(rest)})" if rest else "")

    @property
    def lead(self) -> list[str]:
        """The sentences under the verdict."""
        run = self.run
        lines = [f"Stopped before its plan was done: {run.partial}"] if run.partial else []
        if run.experiment:
            mode = f"in {run.mode} mode" if run.mode else "each in its own mode"
            private = sum(task.source != "synthetic" for task in run.tasks)
            items = plural(len(run.tasks), "item") + f" ({private:,} private)" * bool(private)
            lines.append(f"Experiment {run.suite}: {items}, {mode}.")
        if run.shard:
            lines.append("Shard {} of {}: join the parts with conch-eval merge.".format(*run.shard))
        models = [name for name in self.columns if name not in self.controls and self.totals[name].tally.measured]
        if models:
            tally = Tally.of(cell for name in models for cell in self.totals[name].cells)
            lines.append(f"{plural(len(models), 'model')} passed {tally} measured cells.")
        else:
            lines.append("No model was measured." + " Controls test the harness, not a model." * bool(self.controls))
        baseline = self.review.baseline
        lines.append(f"Compared with run {baseline}." if baseline else "No earlier run to compare with.")
        return lines

    @property
    def facts(self) -> str:
        run = self.run
        spent = usd_total(run.spent_usd, some_unknown=any(attempt.unknown_cost for attempt in run.attempts))
        parts = [f"Run {run.id}", f"image {short_digest(run.image)}", f"seed {run.seed}", plural(run.trials, "trial")]
        parts += [plural(len(run.reruns), "rerun")] * bool(run.reruns)
        parts += ["real keys in the cells (--inject-key)"] * run.inject_key
        return ", ".join([*parts, f"spent in all: {spent}"])

    @property
    def totals_table(self) -> list[list[str]]:
        """A row of headings, then one for each model that ran."""
        k = 1 if self.run.experiment else self.run.trials  # an experiment has rates of its own
        rows = [["Model", "Passed", *["Rate (95%)", f"pass^{k}"] * (k > 1), "Steps", "Tokens", "Cost", "Time"]]
        for name in self.columns:
            total = self.totals[name]
            score = f"{total.score} ({total.lost})" if total.lost else total.score
            rows.append([self.label(name), score, *[total.rate, total.pass_hat(k)] * (k > 1), *total.usage])
        return rows

    @property
    def rates_table(self) -> list[list[str]]:
        """An experiment's: a row of headings, then each rate with its 95% interval and its denominator."""
        rows = [
            [rate, better, *(rates.worded(rates.clusters(self.totals[name].cells, rate)) for name in self.columns)]
            for rate, better in self.run.rates.items()
        ]
        return [["Rate (95%)", "Better", *map(self.label, self.columns)], *rows] if rows and self.columns else []

    @property
    def shift_lines(self) -> list[str]:
        """Each rate beside the baseline's. Those that moved by more than the noise lead."""
        order = ["worse", "better", "noise", "unknown"]
        return [
            f"{one.rate} for {self.label(one.model)}: {one.detail}. Was {one.before}; now {one.after}."
            for one in sorted(self.review.shifts, key=lambda one: order.index(one.verdict))
        ]

    @cached_property
    def misses(self) -> list[Cell]:
        """Every trial that failed or ended in an error. Regressions lead and controls trail, in case of a cut."""
        regressed = {(found.model, found.task) for found in self.findings.get("regression", [])}
        place = {model.name: index for index, model in enumerate(self.models)}
        cells = [cell for cell in self.run.cells if cell.status in ("fail", "error")]
        return sorted(cells, key=lambda cell: ((cell.model, cell.task) not in regressed, place[cell.model]))

    @cached_property
    def skipped(self) -> list[tuple[str, str]]:
        """What was not run, and why."""
        whole = {model.name: model.skipped for model in self.models if model.skipped}
        groups = defaultdict(list)
        for cell in self.run.all_cells:
            if cell.status == "skipped" and cell.model not in whole:
                groups[cell.model, cell.reason].append(f"a rerun of {cell.task}" if cell.rerun else cell.task)
        return [(self.label(name), reason) for name, reason in whole.items()] + [
            (f"{self.label(name)}, {plural(len(tasks), 'cell')} ({listed(tasks, 4)})", reason)
            for (name, reason), tasks in groups.items()
        ]


def command(verb: str, cell: Cell, run: Run, output: Output) -> str:
    """The `repro` or `show` command for a cell, ready to paste."""
    elsewhere = [] if output.root == DEFAULT_OUT else ["--out", str(output.root)]
    return shlex.join(["conch-eval", verb, cell.id, "--run", run.id, *elsewhere])
