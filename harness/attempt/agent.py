"""Runs a user's agent in a second container, from when the cell is ready for it until the cell ends."""

from collections.abc import Callable

from harness.contract.outcomes import Fault
from harness.contract.spec import AGENT_PORT, RELAY, WORKSPACE, AgentSpec, CellModel, agent_path
from harness.gateway.model.providers import PROVIDERS
from harness.gateway.wires.chat import CHAT
from harness.sandbox.backend import MEMORY_BYTES, Container, ContainerSpec
from harness.text import last_lines

# What other libraries read for a base URL, beside the provider's own SDK: each name, with the path that it includes.
_OTHER_URL_VARIABLES = {
    "deepseek": {"DEEPSEEK_API_BASE": "/v1"},
    "gemini": {"GEMINI_API_BASE": "/v1beta"},
    "mistral": {"MISTRAL_API_BASE": "/v1", "MISTRAL_AZURE_API_BASE": "/v1"},  # LiteLLM's chat reads the second
    "ollama": {"OLLAMA_BASE_URL": "/v1"},
    "openrouter": {"OPENROUTER_API_BASE": "/v1"},
}


def agent_container(agent: AgentSpec, model: CellModel, key: str, *, beside_environment: bool = False) -> ContainerSpec:
    """Describe the agent's container."""
    variables = agent_environment(model, key)
    if beside_environment:
        variables["CONCH_URL"] += agent_path(key)
    return ContainerSpec(agent.image, agent.command, variables)


def agent_environment(model: CellModel, key: str) -> dict[str, str]:
    """Return the variables by which an agent finds its model, its turns and its workspace."""
    provider = PROVIDERS[model.provider]
    variables = {name: RELAY + path for name, path in _OTHER_URL_VARIABLES.get(model.provider, {}).items()}
    if provider.wire is CHAT:
        # Most frameworks reach any Chat Completions server through OpenAI's two variables.
        variables |= {"OPENAI_BASE_URL": f"{RELAY}/v1", "OPENAI_API_KEY": key}
    return variables | {
        provider.url_variable: RELAY + provider.url_path,
        provider.key_variable: key,
        "CONCH_URL": f"http://127.0.0.1:{AGENT_PORT}",
        "CONCH_MODEL": model.model,
        "CONCH_WORKSPACE": WORKSPACE,
        "HOME": "/tmp",
    }


async def run_agent(cell: Container, agent: ContainerSpec, keep_output: Callable[[str], None]) -> str:
    """Run the agent beside the cell. This returns only if the agent exits first, and then says why."""
    async with cell.start_sidecar(agent) as container:
        try:
            if await container.stream.read():
                raise Fault("broke-limit", "The agent wrote to its container's stdout, which is not its own.")
        finally:
            output = container.stream.stderr.decode(errors="replace")
            keep_output(output)
        ended = await container.stop(ended=True)
    if ended.out_of_memory:
        raise Fault("out-of-memory", f"The agent ran out of memory; its limit is {MEMORY_BYTES >> 20} MiB.")
    return f"The agent exited with status {ended.status} before it answered. {last_lines(output)}"
