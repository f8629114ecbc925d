"""Finds the run that `--resume` continues, and the settings that it goes on with."""

import logging
from dataclasses import dataclass, replace

from harness.contract.results import Cluster, Run
from harness.errors import UsageError
from harness.grants import runs
from harness.plan.settings import Settings
from harness.sandbox.choice import DOCKER, KUBERNETES, SandboxChoice
from harness.store.journal import StoredPlan, last_unfinished
from harness.store.layout import Output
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
        asked,
        suite=asked.suite or (runs.stored_suite(output, run) if run.own_suite else None),
        models_file=asked.models_file or granted.models_file,
        allow_env=asked.allow_env or granted.allow_env,
        allow_hosts=asked.allow_hosts or granted.allow_hosts,
        inject_key=asked.inject_key or granted.inject_key,
        runtime=asked.runtime or granted.runtime,
        sandbox=sandbox_for(granted.cluster, asked.sandbox, by_default_the_same=True),
    )
    pushed = runs.pushed_images(run, granted, settings.sandbox.registry, settings.allow_hosts)
    return Resumed(stored, granted, settings, pushed)


def sandbox_for(cluster: Cluster | None, asked: SandboxChoice, *, by_default_the_same: bool) -> SandboxChoice:
    """Return the flags as they were given, and on a cluster, a run's own for those that were not."""
    name = asked.name or (KUBERNETES if cluster and by_default_the_same else DOCKER)
    if name == DOCKER or cluster is None:
        return asked
    return replace(
        asked, name=name, namespace=asked.namespace or cluster.namespace, registry=asked.registry or cluster.registry
    )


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
        "--sandbox kubernetes": run.cluster and not asked.sandbox.name,
    }
    return [flag for flag, is_lost in lost.items() if is_lost]
