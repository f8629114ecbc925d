"""Experiments with no container: Conch in this process, and runs made from verdicts."""

import asyncio
import json
from pathlib import Path

from conch.assistant import start_conch
from conch.engines import engine_for
from conch.home import Home
from conch.limits import Limits
from conch.model import EngineModel
from harness.cell.approver import DenyByDefault
from harness.cell.chat_setup import chat_so_far, settings_for
from harness.cell.tap import Tap
from harness.contract.record import Record
from harness.contract.results import ExperimentInfo, Score
from harness.store.cell_files import read_events
from harness.suite.load import load_experiments, load_suite
from harness.suite.loaders.experiments import load_items
from tests.runs import make_run
from tests.support import ROOT

SUITE = load_suite()
EXPERIMENTS = load_experiments(ROOT)
RESULT = {"title": "A page", "url": "https://www.pages.net/one", "snippet": "What it says."}


def items_of(name, mode=None, local=Path("/nonexistent"), environment=None, **asked):
    return load_items(SUITE, name, ExperimentInfo(mode=mode, **asked), local, environment or {})


def item(name, kind="substantive", **fields):
    return {"id": name, "kind": kind, "query": "Why is it so?", "results": [RESULT], **fields}


def write_items(path, *items):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(one) + "\n" for one in items))


def play(scripts, server, folder, provider="openrouter"):
    """Each script's record, made as the cell's driver makes it."""

    async def one(script, engine, home):
        home.root.mkdir(parents=True)
        settings, tap = settings_for(script), Tap(home.root)
        async with start_conch(home, None, DenyByDefault(home, settings.search), tap, settings) as conch:
            conch.new_chat(chat_so_far(script))
            for say in script.turns:
                await conch.send(say.text, engine, Limits(12, 60))
        tap.write("end", name="done")
        return Record(script=script, events=read_events(home.root))

    async def each():
        engine = engine_for(EngineModel(provider, "fake", server.url.removesuffix("/v1"), "key"))
        return [await one(script, engine, Home(folder / str(number))) for number, script in enumerate(scripts)]

    return asyncio.run(each())


def emission_run(results, mode="adaptive", **fields):
    """A run of related-questions from letters, by model and item: P emits a block and F does not."""
    info = ExperimentInfo(mode=mode, rates={rate.name: rate.better for rate in EXPERIMENTS["related-questions"].rates})
    by_item = {model: {f"q{n}": marks for n, marks in enumerate(items.split())} for model, items in results.items()}
    run = make_run(by_item, suite="related-questions", experiment=info, **fields)
    for cell in (cell for cell in run.cells if cell.status in ("pass", "fail")):
        emitted = Score(hits=int(cell.status == "pass"), samples=1)
        cell.scores = {"completionRate": Score(hits=1, samples=1), "emissionRate": emitted}
    for task in run.tasks:
        task.source = "synthetic"
    return run
