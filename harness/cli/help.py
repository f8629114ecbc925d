"""Groups the commands and flags in `--help` by job. Typer's own panels need Rich, which is slow and draws boxes."""

from typing import Any

from typer.core import TyperCommand, TyperGroup

from harness.cli.flags import SETTINGS, flag_of
from harness.plan.settings import JOBS, RESULTS, WHAT

# Each command has a line of its own here, since the first sentence of its help would be cut short.
COMMANDS_BY_JOB = {
    "Set up": {
        "init": "Start a suite around a prompt, or around an MCP server.",
        "doctor": "Say whether cells can run here, and on which models.",
        "list": "List the tasks, experiments, models and controls.",
        "verify": "Prove that each task can pass and can fail, with no key.",
    },
    "Run models": {
        "run": "Run tasks on models, and write the reports.",
        "experiment": "Measure rates of behaviour over a dataset.",
    },
    "Read the results": {
        "view": "Watch a run, or browse earlier ones, in a browser.",
        "report": "Print a stored run's summary, and write its reports.",
        "compare": "Show what changed from one run to another.",
        "export": "Export a run to CSV, JUnit, ATIF or Langfuse, or answers to label.",
        "calibrate": "Measure a judge against your own labels.",
        "merge": "Join the shards of a run.",
    },
    "Look into a miss": {
        "show": "Print a cell's transcript.",
        "repro": "Run a cell again from its recorded image and replies.",
        "recheck": "Apply today's checks to a stored run.",
    },
    "Look after the sandbox": {
        "audit": "Probe the boundary around a cell.",
        "build": "Build, save or push the images.",
        "clean": "Remove dead runs' containers, old images and old runs.",
    },
}

# The flags that only one command takes. `Settings` gives the job of every other.
_OWN_FLAGS = {WHAT: ["--engines", "--items", "--mode", "--no-synthetic", "--langfuse-dataset"], RESULTS: ["--langfuse"]}


# Typer has no public name for the types of `ctx` and `formatter`.
class CommandsByJob(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        for job, summaries in COMMANDS_BY_JOB.items():
            with formatter.section(job):
                formatter.write_dl([(name.ljust(width), summary) for name, summary in summaries.items()])


class FlagsByJob(TyperCommand):
    """Lists a command's flags under the job that each one serves. A flag with no job comes last."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        arguments, flags = [], {}
        for parameter in self.get_params(ctx):
            row = parameter.get_help_record(ctx)
            if row and parameter.param_type_name == "argument":
                arguments.append(row)
            elif row:
                flags[parameter.opts[0]] = row
        sections = {"Arguments": arguments}
        for job in JOBS:
            shared = [flag_of(setting) for setting in SETTINGS if setting.metadata["flag"].job == job]
            sections[job] = [flags.pop(name) for name in (*shared, *_OWN_FLAGS.get(job, ())) if name in flags]
        sections["Other options"] = list(flags.values())
        width = max(len(usage) for rows in sections.values() for usage, _ in rows)
        for title, rows in sections.items():
            if rows:
                with formatter.section(title):
                    formatter.write_dl([(usage.ljust(width), text) for usage, text in rows])
