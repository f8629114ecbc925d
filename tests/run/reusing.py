"""A suite of cases on a priced model on loopback, for the tests of `--reuse`, `--failed` and pruning."""

import json

from harness.store.cell_files import read_exchanges
from harness.store.layout import Output
from tests.in_process import Listener, run_in_process

ROW = 'Model("m", "openrouter", ["fake"], price=Price(1000, 1000))'


def read_and_repeat(chat):
    return chat.call("read_file", path="note").text


class Loop:
    """Someone who edits a suite and runs it. Each case has the model read a note, and wants a word of it back."""

    def __init__(self, folder, provider, solve=read_and_repeat, **options):
        self.suite, self.out = folder / "suite", folder / "out"
        (self.suite / "tasks").mkdir(parents=True)
        self.server = provider("openrouter", solve, **options)
        self.cases = {name: {"prompt": f"Read note {name}.", "note": f"red {name}", "want": "red"} for name in "abc"}
        self.models()

    def models(self, rows=ROW, variants=""):
        (self.suite / "models.py").write_text(f"from harness import *\nMODELS = [{rows}]\nVARIANTS = [{variants}]\n")

    def save(self):
        cases = []
        for name, case in self.cases.items():
            written = {"id": name, "prompt": case["prompt"], "files": {"note": case["note"]}}
            written |= {"expect": [{"contains": case["want"]}], "solution": [{"say": case.get("say", "red")}]}
            cases.append(written | case.get("more", {}))
        (self.suite / "tasks/cases.yaml").write_text(json.dumps({"tools": ["read_file"], "cases": cases}))

    def run(self, **flags):
        """Makes a run. `calls` is then the number of requests that reached the model, and `said` what was printed."""
        self.save()
        listener, before = Listener(), len(self.server.chats)
        flags = {"env": self.server.env, "suite": self.suite, "confirm": False} | flags
        run = run_in_process(flags.pop("out", self.out), progress=listener, **flags)
        self.calls, self.said = len(self.server.chats) - before, "\n".join(listener.said)
        return run

    def exchanges(self, run, cell):
        return read_exchanges(Output(self.out).cell_folder(run.id, cell))


def by_task(run, field):
    return {cell.task: getattr(cell, field) for cell in run.cells}


def history(run):
    return {track.task: [entry.marks for entry in track.history] for track in run.review.tracks}
