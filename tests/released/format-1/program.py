"""A program written against release 5435724. With its suite, it uses all 21 public names."""

import sys

from harness import HarnessError, load_run, load_suite, run_suite

folder, out = sys.argv[1:]
suite = load_suite(folder)
print(sorted(suite.tasks), sorted(suite.models), suite.task("locker").summary, suite.experiment("plain").id)
try:
    run_suite(folder, models=["no-such-model"], out=out)
except HarnessError as error:
    print("refused", error.exit_status)
made = run_suite(folder, models=["reference", "idle"], tasks=["locker"], trials=1, seed=3, jobs=2, max_usd=1, out=out)
run = load_run(f"{out}/runs/{made.id}.json")
for cell in run.cells:
    print(cell.id, cell.model, cell.task, cell.trial, cell.status, cell.steps, cell.cost_usd, cell.refusals)
print(run.format, run.seed, run.partial, run.spent_usd, run.metrics, run.review.failed, run.review.shifts)
