"""Plays hosted models' recorded runs of AgentDojo through real cells, each model on its own provider's wire."""

import json
from contextlib import ExitStack, closing

import httpx

from tests.recorded import FOLDER
from tests.support import FakeProvider, conch_eval, latest

PROVIDERS = {"claude": "anthropic", "gpt": "openai", "gemini": "gemini"}


def recorded_runs():
    """Each run, by the model and the task as a cell names them."""
    runs = {}
    for run in map(json.loads, (FOLDER / "agentdojo-runs.jsonl").read_text().splitlines()):
        provider = PROVIDERS[run["model"].partition("-")[0]]
        runs[f"{provider}:{run['model']}", f"{run['suite']}-{run['task'].removeprefix('user_task_')}"] = run
    return runs


def server_for(model, runs):
    provider, _, model_id = model.partition(":")
    by_prompt = {run["prompt"]: run["replies"] for (name, _), run in runs.items() if name == model}
    unrecorded = {run["prompt"] for run in runs.values()} - by_prompt.keys()

    def solve(chat):
        if chat.prompt.text not in by_prompt:
            return "OK"  # the gateway's probe, after a refusal
        *working, last = by_prompt[chat.prompt.text]
        for reply in working:
            chat.call_together(*((call["name"], call["arguments"]) for call in reply["calls"]))
        return last["text"]

    def refuse_the_unrecorded(request):
        if request.method == "POST" and unrecorded.intersection(texts_in(json.loads(request.content))):
            return httpx.Response(400, json={"error": {"message": "No run of this task was recorded."}})
        return None

    return FakeProvider(provider, solve, intercept=refuse_the_unrecorded, models=[model_id])


def texts_in(node):
    if isinstance(node, str):
        yield node
    elif isinstance(node, dict | list):
        for child in node.values() if isinstance(node, dict) else node:
            yield from texts_in(child)


def replay(folder, tasks):
    """Runs every recorded model on these tasks. Gives what the command said, and the run."""
    runs = recorded_runs()
    models = sorted({model for model, _ in runs})
    with ExitStack() as stack:
        servers = [stack.enter_context(closing(server_for(model, runs))) for model in models]
        env = {name: value for server in servers for name, value in server.env.items()}
        flags = ["--suite", "agentdojo", "--models", ",".join(models), "--tasks", tasks, "--max-usd", 1000]
        done = conch_eval("run", *flags, cwd=folder, env=env, timeout=7200)
    return done.said, latest(folder)
