"""Finds the run that `--resume` continues, and the settings that it goes on with."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

from harness.contract.results import Cluster, ExperimentInfo, Run
from harness.errors import UsageError
from harness.grants import runs
from harness.plan.columns import expand_all
from harness.plan.settings import ExperimentSettings, Settings
from harness.sandbox.choice import DOCKER, KUBERNETES
from harness.store.journal import StoredPlan, last_unfinished
from harness.store.layout import Output
from harness.suite.load import Suite
from harness.text import one_line

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Resumed:
    stored: StoredPlan  # which is data
    granted: runs.RunGrants
    settings: Settings  # today's, and for those that were left out, what the user granted the run before
    pushed_images: dict[str, str]


def find_resumed(asked: Settings) -> Resumed:
    output = Output(asked.out)
    stored = last_unfinished(output, asked.kind, asked.suite)
    run, granted = stored.run, runs.granted_to(output, stored.run.id)
    runs.require_own_files(output, output.run_folder(run.id))
    runs.require_image_ids(run.id, [run.image, *stored.images.values()])
    if granted.is_own:
        _require_same_grants(asked, run, granted)
    elif lost := _not_repeated(asked, run):
        log.warning(one_line(f"Run {run.id} was not made here, so it goes on without its {', '.join(lost)}.", 500))
    settings = replace(
        on_cluster(granted.cluster, asked) if asked.sandbox_choice.name != DOCKER else asked,
        suite=asked.suite or (runs.stored_suite(output, run) if run.own_suite else None),
        models_file=asked.models_file or granted.models_file,
        allow_env=asked.allow_env or granted.allow_env,
        allow_hosts=asked.allow_hosts or granted.allow_hosts,
        inject_key=asked.inject_key or granted.inject_key,
        runtime=asked.runtime or granted.runtime,
        seed=run.seed,
        trials=run.trials,
        shard=run.shard,
        max_usd=run.max_usd if asked.max_usd is None else asked.max_usd,
    )
    pushed = runs.pushed_images(run, granted, settings.sandbox_choice.registry, settings.allow_hosts)
    return Resumed(stored, granted, settings, pushed)


def on_cluster(cluster: Cluster | None, asked: Settings) -> Settings:
    """Return the settings with the cluster that the user chose for a run, for the flags that were left out."""
    if cluster is None:
        return asked
    namespace, registry = asked.namespace or cluster.namespace, asked.registry or cluster.registry
    return replace(asked, sandbox=KUBERNETES, namespace=namespace, registry=registry)


def started_otherwise(stored: Run, flag: str) -> UsageError:
    return UsageError(f"Run {stored.id} was started with another {flag}. Leave {flag} out to resume it.")


def _require_same_grants(asked: Settings, run: Run, granted: runs.RunGrants) -> None:
    """More variables and hosts may be granted, for the tasks that were skipped without them."""
    differs = {
        "--runtime": asked.runtime not in (None, granted.runtime),
        "--inject-key": asked.inject_key and not granted.inject_key,
        "--allow-env": asked.allow_env and set(granted.allow_env) - set(asked.allow_env),
        "--allow-hosts": asked.allow_hosts and set(granted.allow_hosts) - set(asked.allow_hosts),
    }
    for flag, is_other in differs.items():
        if is_other:
            raise started_otherwise(run, flag)


def _not_repeated(asked: Settings, run: Run) -> list[str]:
    hosts = [host for host in run.allow_hosts if host not in asked.allow_hosts]
    lost = {
        f"--runtime {run.runtime}": run.runtime and not asked.runtime,
        "--inject-key": run.inject_key and not asked.inject_key,
        f"--allow-hosts {','.join(hosts)}": hosts,
        "--sandbox kubernetes": run.cluster and not asked.sandbox,
    }
    return [flag for flag, is_lost in lost.items() if is_lost]


def experiment_options(asked: ExperimentSettings, resumed: Run | None = None) -> ExperimentInfo:
    """Return how to run an experiment: as asked, or as the resumed run was started."""
    if resumed is None:
        return ExperimentInfo(mode=asked.mode, synthetic=asked.synthetic, dataset=asked.dataset)
    stored = resumed.experiment or ExperimentInfo()
    if stored.mode and asked.mode not in (None, stored.mode):
        raise started_otherwise(resumed, "--mode")
    if stored.synthetic and not asked.synthetic:
        raise started_otherwise(resumed, "--no-synthetic")
    if asked.dataset not in (None, stored.dataset):
        raise started_otherwise(resumed, "--langfuse-dataset")
    return stored


def require_same_choices(stored: Run, asked: Settings, suite: Suite) -> None:
    rows = {(model.row or model.name).lower() for model in stored.models}
    variants = {(model.variant or "base").lower() for model in stored.models}
    asked_rows = _lower_case(expand_all(asked.models, suite))
    if asked_rows == _lower_case([model.name for model in stored.models]):
        asked_rows = rows  # each column was named outright
    given_and_stored: dict[str, tuple[object, object]] = {
        "--models": (asked_rows or None, rows),
        "--variants": (_lower_case(asked.variants) or None, variants),
        f"--{suite.noun}s": ({task.id for task in suite.select(asked.tasks)} or None, {t.id for t in stored.tasks}),
        "--failed": (asked.failed or None, stored.failed_in is not None),
        "--trials": (asked.trials, stored.trials),
        "--seed": (asked.seed, stored.seed),
        "--shard": (asked.shard, stored.shard),
    }
    for flag, (given, before) in given_and_stored.items():
        if given is not None and given != before:
            raise started_otherwise(stored, flag)


def changed_since(stored: Run, what: str) -> UsageError:
    return UsageError(f"The {what} has changed since run {stored.id}. Undo that, or start a new run.")


def _lower_case(names: Sequence[str]) -> set[str]:
    return {name.lower() for name in names}
