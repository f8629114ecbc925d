"""Defines the agent's task for conch-evals. The `reference` control plays the model."""

from harness import Chat, Record, Say, Script, Task, expect_equal


def solve(chat: Chat) -> str:
    """Call the tool, and then answer with its result."""
    return chat.call("unpaid_total", customer="Corvid").text


def check(record: Record) -> None:
    """Require the total that the agent's server holds."""
    expect_equal("the answer", record.answer, "712.75")


TASK = Task(
    id="total",
    summary="Asks an MCP server for a total.",
    script=lambda random: Script(turns=[Say(text="What do the unpaid invoices of Corvid add up to?")]),
    check=check,
    solve=solve,
)
