"""Turns an address into a page. No address names a file: each page is rendered from what `Runs` reads."""

from typing import NamedTuple
from urllib.parse import parse_qsl, unquote

from harness.analysis.regressions.history import by_pair
from harness.analysis.review import review
from harness.analysis.rules import Rules
from harness.errors import UsageError
from harness.report.comparison import EarlierRun, moved_pairs, require_comparable, scores_in_both
from harness.report.html import load_assets, templates
from harness.report.plot import plot
from harness.report.summary import Summary
from harness.report.transcript import trial_name
from harness.report.viewer import links
from harness.report.viewer.cell import cell_figures, shown_cell
from harness.report.viewer.filters import STATUSES, Filters, matching_cells, matching_groups
from harness.report.viewer.links import Query, page_of
from harness.report.viewer.runs import NotFoundError, Runs
from harness.report.viewer.trends import trends
from harness.store.layout import Output
from harness.text import printable

RUNS_A_PAGE = 30  # which the charts cover too
ROWS_A_PAGE = 40  # of the matrix
CELLS_A_PAGE = 50
REASONS_A_PAGE = 10


class Response(NamedTuple):
    status: int
    page: str


class Site:
    """Renders the pages of one output folder. Only one thread may use it at a time."""

    def __init__(self, output: Output) -> None:
        self._runs = Runs(output)
        self.assets = load_assets(
            ["report.css", "grid.css", "viewer/viewer.css"],
            "viewer/viewer.js",
            allowed="form-action 'self'; connect-src 'self'",
        )

    def respond(self, target: str) -> Response:
        path, _, query = target.partition("?")
        try:
            return Response(200, self._page([unquote(part) for part in path.split("/")], dict(parse_qsl(query))))
        except NotFoundError as error:
            return self.problem(404, "Not found", str(error))
        except UsageError as error:
            return self.problem(422, "This cannot be shown", str(error))
        except OSError as error:
            return self.problem(500, "This cannot be read", f"{error.filename or 'A file'}: {error.strerror}.")

    def problem(self, status: int, title: str, message: str) -> Response:
        return Response(status, self._render("problem", title=title, message=message))

    def _page(self, parts: list[str], query: Query) -> str:
        match parts:
            case ["", ""] | ["", "runs"]:
                return self._all_runs(query)
            case ["", "runs", run_id]:
                return self._cells(run_id, query)
            case ["", "runs", run_id, "figures"]:
                return self._figures(run_id)
            case ["", "runs", run_id, "cells", cell_id]:
                return self._cell(run_id, cell_id, query)
            case ["", "compare"]:
                return self._comparison(query.get("a", ""), query.get("b", ""))
        raise NotFoundError("The viewer has no page at this address.")

    def _all_runs(self, query: Query) -> str:
        ids = self._runs.ids()
        page = page_of(ids, RUNS_A_PAGE, query, "page")
        # Oldest first, so that the runs which stay in memory are those most likely to be opened.
        listed_runs = [self._runs.listed(run_id) for run_id in reversed(page.shown)][::-1]
        measured = [run.figures for run in listed_runs if run.figures]
        suites = list(dict.fromkeys(run.suite for run in measured if run.models))
        suite = query["suite"] if query.get("suite") in suites else next(iter(suites), None)
        charts = trends([run for run in reversed(measured) if run.suite == suite], query.get("model", ""))
        return self._render(
            "runs", ids=ids, page=page, runs=listed_runs, query=query, suites=suites, suite=suite, trends=charts
        )

    def _cells(self, run_id: str, query: Query) -> str:
        shown = self._runs.open(run_id)
        summary = shown.summary
        filters = Filters(*(query.get(name, "") for name in Filters._fields))
        cells = matching_cells(shown, filters)
        matched = by_pair(cells)
        models = [model.name for model in summary.models if not model.skipped]
        tasks, columns = summary.tasks, models
        if any(filters):
            found_models, found_tasks = {model for model, _ in matched}, {task for _, task in matched}
            tasks = [task for task in tasks if task in found_tasks]
            columns = [model for model in models if model in found_models]
        return self._render(
            "cells",
            shown=shown,
            summary=summary,
            filters=filters,
            is_filtered=any(filters),
            models=models,
            tags=sorted({tag for task in shown.run.tasks for tag in task.tags}),
            statuses=STATUSES[:4] if shown.state == "ended" else STATUSES,
            matched=matched,
            columns=columns,
            rows=page_of(tasks, ROWS_A_PAGE, query, "rows"),
            reasons=page_of(matching_groups(shown, cells), REASONS_A_PAGE, query, "reasons"),
            cells=page_of(cells, CELLS_A_PAGE, query, "page"),
        )

    def _figures(self, run_id: str) -> str:
        shown = self._runs.open(run_id)
        if shown.state != "ended":
            raise UsageError(f"Run {run_id} has not ended, so it has no ranking and no gates yet.")
        return self._render("figures", shown=shown, summary=shown.summary, plot=plot(shown.summary))

    def _cell(self, run_id: str, cell_id: str, query: Query) -> str:
        sides = [shown_cell(self._runs, run_id, cell_id)]
        if "beside" in query:
            sides.append(shown_cell(self._runs, query.get("of", run_id), query["beside"]))
        return self._render("cell", sides=sides)

    def _comparison(self, before_id: str, after_id: str) -> str:
        if not (before_id and after_id):
            raise UsageError("A comparison needs two runs. Choose them on the list of runs.")
        before, after = self._runs.open(before_id), self._runs.open(after_id)
        require_comparable(before.run, after.run)
        earlier = EarlierRun.of(before.run)
        # A suite's thresholds and accepted regressions are in its own folder, which the viewer does not read.
        reviewed = review(after.run, earlier.baseline, Rules()).model_copy(update={"gates": []})
        later = Summary(after.run.model_copy(update={"review": reviewed}))
        return self._render(
            "compare",
            ids=self._runs.ids(),
            before=before,
            shown=after,
            summary=later,
            scores=scores_in_both(earlier, later),
            moved=moved_pairs(before.summary, later),
        )

    def _render(self, name: str, **values: object) -> str:
        output = self._runs.output
        page = templates().get_template(f"viewer/{name}.html")
        shared = {"assets": self.assets, "links": links, "folder": output.root, "damaged": []}
        helpers = {"cell_figures": cell_figures, "trial_name": trial_name}
        return printable(page.render(shared | helpers | values))
