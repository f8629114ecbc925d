"""Finds the run that `--reuse` names."""

from pathlib import Path
from typing import NamedTuple

from harness.contract.results import Run
from harness.errors import UsageError
from harness.plan.resume import Resumed, started_otherwise
from harness.plan.settings import Settings
from harness.store.baseline import last_run
from harness.store.history import SuiteKey
from harness.store.layout import Output, load_run

LATEST = "latest"


class ReusedRun(NamedTuple):
    """Holds the run that `--reuse` names, and its file in the output folder that has its cells."""

    run: Run
    file: Path

    @property
    def model_ids(self) -> set[str]:
        """Return each real model that the run asked, its helpers included, as `provider:model-id`."""
        models = [model for model in self.run.models if model.model_id and not model.control]
        helpers = {helper.model for cell in self.run.cells for helper in cell.helpers}
        return helpers | {f"{model.provider}:{model.model_id}" for model in models}


def find_reused_run(settings: Settings, resumed: Resumed | None, suite: SuiteKey) -> ReusedRun | None:
    """Open the run that `--reuse` names, or the one that a resumed run was reusing. Raises `UsageError`."""
    if resumed:
        found = _reused_before(settings, resumed, suite)
    else:
        found = _named_run(settings.reuse, settings, suite) if settings.reuse else None
    if found is None:
        return None
    run, file = found
    if run.suite != settings.kind:
        raise UsageError(f"Run {run.id} is of {run.suite!r}, not of {settings.kind!r}. Give --reuse a run of the same.")
    return ReusedRun(run, file)


def _named_run(name: str, settings: Settings, suite: SuiteKey) -> tuple[Run, Path]:
    """Load a run that is given as `latest`, an output folder, a run file or an id."""
    path = Path(name)
    if name.lower() == LATEST or (path.is_dir() and not Path(f"{path}.json").is_file()):
        output = Output(settings.out if name.lower() == LATEST else path)
        # Another shard of this very run may have ended already, and holds none of this one's cells.
        run = last_run(output, suite, (None, settings.shard) if settings.shard else None)
        if run is None:
            raise UsageError(f"No run of this suite is in {output.root}, so none can be reused. Leave out --reuse.")
        return run, output.run_file(run.id)
    if path.is_dir():  # a run's own folder, as a shell completes it
        path = Path(f"{path}.json")
    if path.name != name or path.exists() or name.lower().endswith(".json"):
        run = load_run(path)
        kept = Output(path.parent).run_file(run.id)  # the next run replaces a `latest.json`
        return run, kept if kept.exists() else path
    return Output(settings.out).load(name), Output(settings.out).run_file(name)


def _reused_before(settings: Settings, resumed: Resumed, suite: SuiteKey) -> tuple[Run, Path] | None:
    stored, name = resumed.stored.run, settings.reuse
    if stored.reuse is None:
        if name:
            raise started_otherwise(stored, "--reuse")
        return None
    # By now `latest` means another run, so only an id is compared.
    if name and name != stored.reuse and name in Output(settings.out).run_ids():
        raise started_otherwise(stored, "--reuse")
    file = resumed.granted.reuse_file or Output(settings.out).run_file(stored.reuse)
    if name and not file.exists():  # the run was made elsewhere, or that file has moved
        file = _named_run(name, settings, suite)[1]
    if not file.exists() or (run := load_run(file)).id != stored.reuse:
        raise UsageError(f"Run {stored.id} reuses run {stored.reuse}, which is no longer at {file}. Start a new run.")
    return run, file
