"""Runs the agent in Inspect AI's Docker sandbox, through its bridge. Arguments: IMAGE SAMPLES JOBS COMMAND..."""

import json
import sys
import tempfile
from pathlib import Path

import inspect_ai
from inspect_ai.agent import Agent, AgentState, agent, sandbox_agent_bridge
from inspect_ai.dataset import Sample
from inspect_ai.model import ChatMessage, ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import includes
from inspect_ai.util import sandbox
from inspect_ai.util._sandbox.docker import prereqs

image, samples, jobs, *command = sys.argv[1:]
MODEL = "mockllm/model"


async def accept_this_engine(**_: object) -> None:
    """Inspect asks for Docker Engine 24, though it works on Debian 12's 20.10."""


def instant_model(messages: list[ChatMessage], *_: object) -> ModelOutput:
    if messages[-1].role == "tool":
        total = sum(float(one["amount"]) for one in json.loads(messages[-1].text))
        output = ModelOutput.from_content(MODEL, str(total))
    else:
        output = ModelOutput.for_tool_call(MODEL, "unpaid_invoices", {"customer": "Corvid"})
    return output.model_copy(update={"usage": ModelUsage()})  # or it would download a tokenizer to count


@agent
def in_the_sandbox() -> Agent:
    async def execute(state: AgentState) -> AgentState:
        async with sandbox_agent_bridge(state) as bridge:
            if not (done := await sandbox().exec(command)).success:
                raise RuntimeError(done.stderr)
        return bridge.state

    return execute


prereqs.validate_version = accept_this_engine
# As the compose file that Inspect writes itself, but on our image.
service = {"image": image, "x-local": True, "entrypoint": "tail -f /dev/null", "init": True}
service |= {"network_mode": "none", "stop_grace_period": "1s"}
with tempfile.TemporaryDirectory() as folder:
    (compose := Path(folder, "compose.yaml")).write_text(json.dumps({"services": {"default": service}}))
    dataset = [Sample("What do the unpaid invoices add up to?", target="712.75") for _ in range(int(samples))]
    task = inspect_ai.Task(dataset, solver=in_the_sandbox(), scorer=includes(), sandbox=("docker", str(compose)))
    limits = {"max_samples": int(jobs), "max_sandboxes": int(jobs)}
    model = get_model(MODEL, custom_outputs=instant_model)
    (log,) = inspect_ai.eval(task, model, log_dir=folder, display="none", **limits)
sys.exit(log.error.message if log.error else log.results.scores[0].metrics["accuracy"].value != 1)
