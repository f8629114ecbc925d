"""Writes the system prompt. It is short for small models, and the same all through a chat so that it can be cached."""

from collections.abc import Collection, Iterable

from conch.settings import ConchSettings
from conch.tools.base import Tool

# The lines about Conch's own tools, each with the tool that must be offered for it to be said.
_MEMORY = [
    ("remember", "Save what the user asks you to remember with remember."),
    ("recall", "Use recall for what they told you in another chat."),
]
_ADAPTIVE_RULES = [
    [("browser_open", "For a web page, use the browser tools. Each element has a ref, such as e5.")],
    _MEMORY,
    [("ask", "When the user has to choose, use ask. Do not list the options in your answer.")],
    [("browser_handoff", "Never type a password. Use browser_handoff, so that the user signs in.")],
]

RELATED_QUESTIONS = """\
# Related questions
End an answer that explains, compares or gives steps with one block of exactly three questions that the user might \
ask next. Each button's text and query are the same question.
<related>{"buttons": [{"text": "QUESTION", "action": "submit-query", "query": "QUESTION"}, ...]}</related>
Leave it out when the answer is a single fact, such as a number, a date or a name, and when you write a draft."""

SOURCE_CARDS = """\
# Source cards
When the user asks for a list of things to choose from or to visit, such as products, places, courses or articles, \
show 2 to 8 search results as cards. Copy each url exactly and use it once. Do not repeat the cards as a list.
<cards>{"layout": "grid", "cards": [{"title": "TITLE", "url": "URL", "summary": "ONE LINE"}, ...]}</cards>
Never use cards for an explanation, steps, a comparison, a single fact or a piece of writing."""

DRAFTS = """\
# Drafts
Put a piece of writing that the user asks for, such as an email or a post, whole in a draft block.
<draft title="TITLE">TEXT</draft>
The chat's current draft is attached to the user's latest message. {how} If the message is not \
about the draft, answer it and leave the draft alone."""
_WITH_EDIT_DRAFT = """\
To change it, call edit_draft, or for a full rewrite give a new block. For a different piece, give a new block and do \
not call edit_draft."""

SUGGESTIONS = """\
Only when you wrote or changed a draft, end with suggestions: ways to change it under "Revise", and any others under \
"Next".
<suggestions>{"Revise": ["SUGGESTION", "SUGGESTION"], "Next": ["SUGGESTION"]}</suggestions>"""


def system_prompt(settings: ConchSettings, tools: Collection[Tool]) -> str:
    """Return a prompt that tells only of the tools on offer. One that the settings give is used whole in its place."""
    if settings.system is not None:
        return settings.system
    offered = {tool.name for tool in tools if tool.app is None}
    parts = [_rules(settings.mode.name == "quick", offered, has_tools=bool(tools))]
    if settings.today:
        parts.append(f"Today is {settings.today}.")
    if "search" in offered:
        parts.append("For a question about the world, use search first.")
        if "fetch" in offered:
            parts[-1] += " To read a result in full, use fetch"
            parts[-1] += ", not the browser." if "browser_open" in offered else "."
    if settings.blocks:
        parts.append(RELATED_QUESTIONS)
        if "search" in offered:
            parts.append(SOURCE_CARDS)
        how = _WITH_EDIT_DRAFT if "edit_draft" in offered else "To change it, give a new block."
        parts += [DRAFTS.format(how=how), SUGGESTIONS]
    return "\n\n".join(parts)


def _rules(is_quick: bool, offered: Collection[str], *, has_tools: bool) -> str:
    if is_quick:
        how = "Use as few tool calls as you can, then answer" if has_tools else "Answer"
        lines = [f"You are Conch, a personal assistant, in quick mode. {how} in a few sentences."]
    else:
        how = " by using your tools" if has_tools else ""
        lines = [f"You are Conch, a personal assistant. Do what the user asks{how}, then answer briefly."]
    lines.append(f"Never invent a fact, a figure or a result{': get it with a tool' if has_tools else ''}.")
    for rule in [_MEMORY] if is_quick else _ADAPTIVE_RULES:
        lines.append(" ".join(sentence for tool, sentence in rule if tool in offered))
    if is_quick:
        lines.append("Do not ask the user anything. Take the likeliest meaning.")
    return "\n- ".join(line for line in lines if line)


def with_instructions(system: str, instructions: Iterable[str]) -> str:
    """Return the prompt followed by each app's own instructions. They are the server's words, so none is added."""
    return "\n\n".join(part for part in (system, *instructions) if part)
