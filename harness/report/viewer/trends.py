"""Measures each model in a run, and lays out the charts of those figures over the runs."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from math import ceil, floor, log10
from statistics import fmean
from typing import NamedTuple

from harness.analysis.formatting import image_changed, model_id_changed, percent, usd
from harness.analysis.prompt_changes import is_prompt_note
from harness.analysis.rates import mean_interval, pass_interval
from harness.contract.results import Cell, ModelInfo, has_changed
from harness.report.summary import Summary

COLOURS = 8  # in viewer.css, and so the most models in one chart
DODGE = 3  # pixels between the models' points of one run, so that no interval hides another


class Estimate(NamedTuple):
    value: float
    interval: tuple[float, float] | None  # none with too few tasks


class Measured(NamedTuple):
    model: ModelInfo
    images: tuple[str | None, str | None]  # the cell's and the agent's
    tasks: int  # a hash of their ids
    cost_estimated: bool
    figures: dict[str, Estimate]  # by the chart's name


class RunFigures(NamedTuple):
    """All that the charts need of a run, which is then not kept in memory."""

    id: str
    suite: str
    day: str
    time: str
    name: str
    prompt_notes: list[str]
    models: dict[str, Measured]  # none, unless it is a fair sample of them


class Point(NamedTuple):
    """Its places are percentages of the chart's width and height."""

    run: str
    text: str
    x: float
    y: float
    low: float
    high: float


class Series(NamedTuple):
    model: str
    colour: int
    shift: float
    points: list[Point]


class Chart(NamedTuple):
    name: str
    ticks: list[tuple[float, str]]
    series: list[Series]


class Mark(NamedTuple):
    run: RunFigures
    x: float
    changes: list[tuple[str, str]]  # each a kind, and a sentence


class Trends(NamedTuple):
    runs: int
    colours: dict[str, int]  # by model, for those that are drawn
    models: list[str]
    days: list[tuple[float, str]]
    charts: list[Chart]
    marks: list[Mark]


PASS_RATE, COST, TIME = "Pass rate", "Cost per cell", "Model time per cell"
_FORMATS: dict[str, Callable[[float], str]] = {PASS_RATE: percent, COST: usd, TIME: lambda time: f"{time:,.2f}s"}


def run_figures(summary: Summary) -> RunFigures:
    run, models = summary.run, {}
    is_fair_sample = not (run.failed_in or run.shard or run.against)
    for model in summary.models if is_fair_sample else ():
        total = summary.totals[model.name]
        if model.control or not total.tally.measured:
            continue
        cells = [cell for cell in total.cells if cell.measured]
        figures = {
            PASS_RATE: Estimate(total.tally.rate or 0, pass_interval(cells)),
            COST: _mean(cells, lambda cell: cell.full_cost_usd),
            # A reused reply takes no time.
            TIME: _mean((cell for cell in cells if not cell.reused_replies), lambda cell: cell.model_seconds),
        }
        known = {name: figure for name, figure in figures.items() if figure}
        tasks = hash(frozenset(cell.task for cell in total.started))
        images, estimated = (cells[0].image or run.image, cells[0].agent_image), any(c.cost_estimated for c in cells)
        models[model.name] = Measured(model, images, tasks, estimated, known)
    suite = run.suite_name or run.suite
    if run.experiment:
        suite = f"{run.suite} ({run.mode})" if run.mode else run.suite
    day, time = (f"{run.started:%b} {run.started.day}", f"{run.started:%H:%M %Z}") if run.started else ("", "")
    notes = list(filter(is_prompt_note, summary.review.notes))
    return RunFigures(run.id, suite, day, time, summary.name or run.id, notes, models)


def _mean(cells: Iterable[Cell], figure: Callable[[Cell], float | None]) -> Estimate | None:
    """Count each task once. If any cell's figure is unknown, so is the mean."""
    tasks = defaultdict(list)
    for cell in cells:
        if (value := figure(cell)) is None:
            return None
        tasks[cell.task].append(value)
    means = list(map(fmean, tasks.values()))
    return Estimate(fmean(means), mean_interval(means)) if means else None


def trends(runs: Sequence[RunFigures], only: str = "") -> Trends:
    """Lay out one suite's runs, given oldest first. `only` names the one model to draw."""
    drawn = [run for run in runs if run.models]
    models = list(dict.fromkeys(name for run in reversed(drawn) for name in run.models))
    colours = {name: models.index(name) % COLOURS for name in ([only] if only in models else models[:COLOURS])}
    places = {run.id: round(100 * (index + 0.5) / len(drawn), 2) for index, run in enumerate(drawn)}
    is_one_day = len({run.day for run in drawn}) == 1
    labelled = drawn[:: ceil(len(drawn) / 4) or 1]
    days = {run.time if is_one_day else run.day: places[run.id] for run in reversed(labelled)}
    charts = [_chart(name, drawn, colours, places) for name in _FORMATS]
    marks = [Mark(run, places[run.id], changes) for run, changes in _changes(runs, list(colours))]
    return Trends(len(drawn), colours, models, [(x, day) for day, x in days.items()], charts, marks)


def _chart(name: str, runs: Sequence[RunFigures], colours: dict[str, int], places: dict[str, float]) -> Chart:
    estimates = defaultdict(list)
    for model in colours:
        for run in runs:
            if model in run.models and (estimate := run.models[model].figures.get(name)):
                estimates[model].append((run, estimate))
    ends = [end for found in estimates.values() for _, one in found for end in one.interval or [one.value]]
    ticks = _rate_ticks(min(ends, default=0)) if name == PASS_RATE else _ticks(max(ends, default=0))

    def y(value: float) -> float:
        return round(100 * (ticks[-1] - value) / (ticks[-1] - ticks[0]), 2)

    series, write = [], _FORMATS[name]
    for index, (model, found) in enumerate(estimates.items()):
        points = []
        for run, (value, interval) in found:
            low, high = interval or (value, value)
            text = f"{model}: {write(value)}" + (f" ({write(low)} to {write(high)})" if interval else "")
            text += ", estimated" * (name == COST and run.models[model].cost_estimated)
            points.append(Point(run.id, f"{text}\n{run.day} {run.name}", places[run.id], y(value), y(low), y(high)))
        series.append(Series(model, colours[model], DODGE * (index - (len(estimates) - 1) / 2), points))
    return Chart(name, [(y(tick), _tick_text(name, tick)) for tick in ticks], series)


def _rate_ticks(lowest: float) -> list[float]:
    step = 10 if lowest >= 0.6 else 20
    return [share / 100 for share in range(100, -1, -step) if share + step > min(lowest, 0.8) * 100][::-1]


def _ticks(highest: float) -> list[float]:
    """Return round numbers from zero, in at most four steps."""
    highest = highest or 1
    power = 10.0 ** floor(log10(highest / 4))
    step = next(power * factor for factor in (1, 2, 5, 10, 20) if 4 * power * factor >= highest)
    return [step * count for count in range(5) if step * (count - 1) < highest]


def _tick_text(name: str, tick: float) -> str:
    number = f"{tick:.9f}".rstrip("0").rstrip(".")
    return {PASS_RATE: percent(tick), COST: f"${number}", TIME: f"{number}s"}[name]


def _changes(runs: Sequence[RunFigures], models: Sequence[str]) -> list[tuple[RunFigures, list[tuple[str, str]]]]:
    """Return each drawn run that differs from the one before it, with what differs."""
    marked, changes, last = [], list[tuple[str, str]](), dict[str, Measured]()
    for run in runs:
        # A run that is not drawn, as with `--failed`, may be the first to meet an edit.
        changes += [("prompt", note) for note in run.prompt_notes]
        if not run.models:
            continue
        for name in models:
            if name in run.models and name in last:
                changes += _differences(last[name], run.models[name])
        if changes and last:
            marked.append((run, list(dict.fromkeys(changes))))
        changes, last = [], last | run.models
    return marked


def _differences(before: Measured, now: Measured) -> list[tuple[str, str]]:
    model, changes = now.model, []
    if before.model.model_id != model.model_id:
        changes.append(("model id", model_id_changed(model.name, before.model.model_id, model.model_id)))
    if has_changed(before.model.variant_digest, model.variant_digest):
        changes.append(("prompt", f"The variant {model.variant} changed."))
    for old, new in zip(before.images, now.images, strict=True):
        if old and new and old != new:
            changes.append(("image", image_changed(old, new)))
    if before.tasks != now.tasks:
        changes.append(("tasks", "Another set of tasks was run, so the figures may differ for that alone."))
    return changes
