"""Runs a user's agent in a second container, from when the cell is ready for it until the cell ends."""

from collections.abc import Callable

from harness.contract.outcomes import Fault
from harness.contract.spec import AGENT_PORT, RELAY, WORKSPACE, AgentSpec, CellModel, agent_path
from harness.gateway.model.providers import PROVIDERS
from harness.sandbox.backend import MEMORY_BYTES, Container, ContainerSpec
from harness.text import last_lines


def agent_container(agent: AgentSpec, model: CellModel, key: str, *, beside_environment: bool = False) -> ContainerSpec:
    """Describe the agent's container."""
    variables = agent_environment(model, key)
    if beside_environment:
        variables["CONCH_URL"] += agent_path(key)
    return ContainerSpec(agent.image, agent.command, variables)


def agent_environment(model: CellModel, key: str) -> dict[str, str]:
    """Return the variables by which an agent finds its model, its turns and its workspace."""
    return PROVIDERS[model.provider].agent_variables(RELAY, key) | {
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
