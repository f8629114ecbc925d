"""Draws each task's script once before the run, so that a mistake in it costs nothing."""

import contextlib
import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from harness.checks.schemas import SchemaError, checked_schema
from harness.contract.environment import Environment, Services
from harness.contract.hosts import Destination
from harness.contract.outcomes import Fault
from harness.contract.results import Run, TaskInfo
from harness.contract.spec import Script
from harness.contract.workspace import FileContent
from harness.errors import UsageError
from harness.gateway.hosts.destinations import is_provider
from harness.gateway.markers import markers_for
from harness.grants.access import Request
from harness.images.context import read_build_folder
from harness.plan.abilities import cannot_send, judge_cannot_see
from harness.plan.downloads import downloads_warning
from harness.plan.prompts import Prompts
from harness.plan.resolver import ModelResolver, ResolvedModel, variants_of
from harness.plan.resume import changed_since
from harness.suite.apps.apps import Apps
from harness.suite.attachments import with_attachments
from harness.suite.digests import digest_of, digest_of_files
from harness.suite.files import MAX_COPY_BYTES, containers, file_sets, read_files
from harness.suite.load import Suite
from harness.suite.task import Task

log = logging.getLogger(__name__)


class Preflight(NamedTuple):
    header: Run
    cannot_send: dict[tuple[str, str], str]
    not_granted: dict[tuple[str, str], str]


def preflight(
    run: Run,
    models: Sequence[ResolvedModel],
    tasks: Sequence[Task],
    suite: Suite,
    resolver: ModelResolver,
    judge: ResolvedModel | None,
    *,
    resumed: bool,
) -> Preflight:
    """Return the header with each task's final digest, which covers its scripts and the files that they name.

    Raises `UsageError` for a script, a file or a server that no cell could start, and for a task that has changed
    since a `resumed` run began.
    """
    apps = resolver.apps
    apps_by_task: dict[str, list[str]] = {}
    unsent: dict[tuple[str, str], str] = {}
    known_files: dict[Path, str] = {}
    infos: list[TaskInfo] = []
    prompts = Prompts(run, suite, variants_of(models), resolver)
    edited: list[str] = []
    for task, planned in zip(tasks, run.tasks, strict=True):
        try:
            script = task.script_for(run.seed, 1)
            _file_digests(script, suite.folder, known_files)  # so that a missing file is found now
            if not task.origin.fixed_script:  # whose loader has done this, with the line
                _require_valid_schemas(script)
            samples, digests = prompts.add(task, script)
            for sample in samples:
                with contextlib.suppress(Fault):
                    digests += _file_digests(sample, suite.folder, known_files)
            if not task.skip:
                digests += environment_digests(task.environment, task.services, suite.folder)
        except Fault as fault:
            raise UsageError(f"The task {task.id} cannot start. {fault}") from None
        if script.after_reads_events and task.environment:
            raise UsageError(
                f"The task {task.id} has an environment, where `after` cannot read the events. "
                "Take out after_reads_events, and read `record.events` in the check."
            )
        apps_by_task[task.id] = script.apps
        unseen = judge_cannot_see(judge, script, suite.folder) if judge and task.needs_judge else None
        for model in models:
            if reason := cannot_send(model, script, suite.folder, has_environment=bool(task.environment)) or unseen:
                unsent[model.name, task.id] = reason
        digest = digest_of(task.digest, *digests) if digests else task.digest
        today = task.info.model_copy(update={"digest": digest})
        if resumed and not today.matches(planned.digest):
            edited.append(task.id)
        summary = planned.summary  # which may quote the prompt, and so a server's secret
        if script.apps or task.environment or task.services or any(apps.secrets.values()):
            summary = markers_for(resolver.redactor, apps, script.apps, task.environment, task.services).clean(summary)
        found = {"digest": digest, "summary": summary, "has_user": any(one.user for one in (script, *samples))}
        infos.append(planned if resumed else planned.model_copy(update=found))
    change = prompts.first_change() if resumed else ""
    if edited or change:
        what = f"{suite.noun} {edited[0]}" if edited else "text that is sent"
        raise UsageError(f"{changed_since(run, what)} {change}".strip())
    used_apps = {name for names in apps_by_task.values() for name in names}
    _require_apps(run, models, used_apps, apps)
    if run.shard and run.shard[1] > 1 and not resumed:
        _refuse_shared_servers(models, used_apps, apps)
    not_granted = _not_granted(run, models, tasks, apps_by_task, resolver)
    if warning := downloads_warning(tasks, suite.folder, run.allow_hosts):
        log.warning(warning)
    header = run.model_copy(update={"tasks": infos, "sent": prompts.sent.stored()})
    return Preflight(header, unsent, not_granted)


def _require_valid_schemas(script: Script) -> None:
    schemas = {f"schema of {name}": function.parameters for name, function in script.functions.items()}
    for what, schema in (schemas | {"response_schema": script.response_schema or {}}).items():
        try:
            if schema and checked_schema(schema) != schema:
                raise SchemaError("a bound is text, or a type is None. Write a number, or 'null'")
        except (SchemaError, TypeError) as error:
            raise Fault("task-crash", f"Its {what} is wrong: {error}.") from None


def _refuse_shared_servers(models: Sequence[ResolvedModel], names: set[str], apps: Apps) -> None:
    for model in models:
        swaps = model.variant.apps if model.variant else {}
        for name in sorted(swaps.get(name, name) for name in names):
            if (server := apps.remote(name)) and not server.parallel:
                raise UsageError(
                    f"Shards cannot take turns at the remote server {name!r}. Leave out --shard, or add "
                    '"parallel": true to its entry if cells may use it at the same time.'
                )


def _not_granted(
    run: Run,
    models: Sequence[ResolvedModel],
    tasks: Sequence[Task],
    apps_by_task: Mapping[str, Sequence[str]],
    resolver: ModelResolver,
) -> dict[tuple[str, str], str]:
    """Say what the run gives and withholds. Return why a column cannot run a task: it lacks a grant or a value."""
    access, reasons, requests = resolver.apps.access, {}, []
    for task in tasks:
        if task.skip or not (apps_by_task[task.id] or task.environment or task.services or task.hosts):
            continue
        for model in models:
            swaps = model.variant.apps if model.variant else {}
            environment = task.environment
            if environment and model.control != "reference":
                environment = replace(environment, solution=None)
            app_names = [swaps.get(name, name) for name in apps_by_task[task.id]]
            requests.append(resolver.apps.request(app_names, environment, task.hosts, task.services))
            if refusal := access.refusal(requests[-1]) or resolver.apps.missing_variable(environment, task.services):
                reasons[model.name, task.id] = refusal
    variables = {variable for request in requests for variable in request.variables}
    hosts = {host for request in requests for host in request.hosts}
    reached = [host for task in tasks for host in task.hosts if access.grants.allows_host(host)]
    reached += [host for model in models if model.row.agent and not model.skipped for host in model.row.agent.hosts]
    for line in access.notices(Request(list(variables), list(hosts))):
        log.info(line)
    _say_hosts(list(dict.fromkeys([*reached, *run.allow_hosts])), resolver.provider_hosts, bool(run.reuse))
    return reasons


def _say_hosts(hosts: Sequence[str], providers: Collection[Destination], reusing: bool) -> None:
    barred = [host for host in hosts if is_provider(Destination.parse(host), providers)]
    if reachable := [host for host in hosts if host not in barred]:
        log.info(f"Cells of this run may reach these hosts: {', '.join(reachable)}.")
        if reusing:
            log.info("--reuse serves only the models' replies, so those hosts will be called again.")
    for host in barred:
        log.info(f"{host} is a model provider's host, so no cell can reach it.")


def _file_digests(script: Script, suite_folder: Path, known: dict[Path, str]) -> list[str]:
    """Return a digest of each `Path` in the script. A workspace's is read once, however many tasks name it."""
    attached = {name: one.data for name, one in with_attachments(script, suite_folder)[1].items()}
    digests = [digest_of_files(attached)] if attached else []
    for name, content in script.files.items():
        if isinstance(content, Path):
            if content not in known:
                read = read_files({name: content}, suite_folder).contents
                files = {path.removeprefix(name): data for path, data in read.items() if isinstance(data, bytes)}
                known[content] = digest_of_files(files)
            digests.append(known[content])
    return digests


def environment_digests(environment: Environment | None, services: Services, suite_folder: Path) -> list[str]:
    digests = []
    for one in containers(environment, services):
        for files in file_sets(one):
            digests.append(digest_of_files(_as_bytes(read_files(files, suite_folder, MAX_COPY_BYTES).contents)))
        if isinstance(one.image, Path):
            # A folder that cannot be read is left for its build to report, which costs only its own task.
            with contextlib.suppress(OSError, UsageError):
                folder = read_build_folder(suite_folder / one.image, "Dockerfile", plain=one.plain_build)
                digests.append(folder.digest().hex())
    return digests


def _as_bytes(files: Mapping[str, FileContent]) -> dict[str, bytes]:
    return {name: content if isinstance(content, bytes) else str(content).encode() for name, content in files.items()}


def _require_apps(run: Run, models: Sequence[ResolvedModel], used: set[str], apps: Apps) -> None:
    swapped_in: set[str] = set()
    for variant in variants_of(models):
        for name, other in variant.apps.items():
            if name in used:
                swapped_in.add(other)
            else:
                log.info(f"The variant {variant.name} replaces the server {name!r}, which no task of this run uses.")
    for name in sorted(used | swapped_in):
        if apps.access.refusal(apps.request([name])):
            continue  # its cells are skipped
        apps.app(name)
        if remote := apps.remote(name):
            log.info(
                f"The server {name} is remote, at {remote.origin}. Its state is shared by every cell that uses it."
            )
            if run.reuse:
                log.info(f"--reuse serves only the models' replies, so the server {name} will be called again.")
