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
BRIDGE = {"OPENAI_BASE_URL": "http://127.0.0.1:13131/v1", "OPENAI_API_KEY": "none", "CONCH_MODEL": "inspect"}


async def accept_this_engine(**_: object) -> None:
    """Skip Inspect's demand for Docker Engine 24. It works on Debian 12's 20.10, and has no setting for this."""


def instant_model(messages: list[ChatMessage], *_: object) -> ModelOutput:
    """Call the tool, and then answer with its result."""
    if messages[-1].role == "tool":
        output = ModelOutput.from_content(MODEL, messages[-1].text)
    else:
        output = ModelOutput.for_tool_call(MODEL, "unpaid_total", {"customer": "Corvid"})
    return output.model_copy(update={"usage": ModelUsage()})  # or it would download a tokenizer to count


@agent
def in_the_sandbox() -> Agent:
    """Run the agent's command in the sample's container."""

    async def execute(state: AgentState) -> AgentState:
        async with sandbox_agent_bridge(state) as bridge:
            result = await sandbox().exec(command, env=BRIDGE)
            if not result.success:
                raise RuntimeError(result.stderr)
        return bridge.state

    return execute


prereqs.validate_version = accept_this_engine
# This is the Compose file that Inspect writes itself, but on our image.
service = {
    "image": image,
    "x-local": True,
    "entrypoint": "tail -f /dev/null",
    "init": True,
    "network_mode": "none",
    "stop_grace_period": "1s",
}
with tempfile.TemporaryDirectory() as folder:
    compose = Path(folder, "compose.yaml")
    compose.write_text(json.dumps({"services": {"default": service}}))
    dataset = [Sample("What do the unpaid invoices of Corvid add up to?", target="712.75") for _ in range(int(samples))]
    task = inspect_ai.Task(dataset, solver=in_the_sandbox(), scorer=includes(), sandbox=("docker", str(compose)))
    model = get_model(MODEL, custom_outputs=instant_model)
    (log,) = inspect_ai.eval(
        task, model, log_dir=folder, display="none", max_samples=int(jobs), max_sandboxes=int(jobs)
    )

if log.error:
    sys.exit(log.error.message)
if log.results.scores[0].metrics["accuracy"].value != 1:
    sys.exit("A sample had the wrong answer.")
