"""A user's agent: a second container beside the cell, from when the cell is ready for it until the cell ends."""

from collections.abc import Callable

from harness.contract.outcomes import Fault
from harness.contract.spec import AGENT_PORT, RELAY, WORKSPACE, AgentSpec, CellModel
from harness.gateway.providers import PROVIDERS
from harness.gateway.wires.chat import CHAT
from harness.sandbox.docker.config import MEMORY_BYTES, Seal
from harness.sandbox.docker.container import Container, running
from harness.sandbox.docker.engine import DockerEngine
from harness.text import last_lines


def agent_environment(seat: CellModel, key: str) -> dict[str, str]:
    provider = PROVIDERS[seat.provider]
    # Most frameworks reach any Chat Completions server through OpenAI's two variables.
    openai = {"OPENAI_BASE_URL": f"{RELAY}/v1", "OPENAI_API_KEY": key} if provider.wire is CHAT else {}
    return openai | {
        provider.url_variable: RELAY + provider.url_path,
        provider.key_variable: key,
        "CONCH_URL": f"http://127.0.0.1:{AGENT_PORT}",
        "CONCH_MODEL": seat.model,
        "CONCH_WORKSPACE": WORKSPACE,
        "HOME": "/tmp",
    }


async def run_agent(
    engine: DockerEngine,
    seal: Seal,
    cell: Container,
    agent: AgentSpec,
    environment: dict[str, str],
    keep: Callable[[str], None],
) -> str:
    """Returns only if the agent exits first, with the reason. `keep` is given the end of its output."""
    (workspace,) = (mount["Name"] for mount in (await cell.inspect())["Mounts"] if mount["Destination"] == WORKSPACE)
    async with running(engine, seal.agent_config(agent, environment, cell.name, workspace)) as container:
        try:
            while await container.attached.read():
                raise Fault("broke-limit", "The agent wrote to its container's stdout, which is not its own.")
        finally:
            keep(output := container.attached.stderr.decode(errors="replace"))
        ended = await container.stop(ended=True)
    if ended.out_of_memory:
        raise Fault("out-of-memory", f"The agent ran out of memory; its limit is {MEMORY_BYTES >> 20} MiB.")
    return f"The agent exited with status {ended.status} before it answered. {last_lines(output)}"
