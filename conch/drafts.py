"""Keeps a chat's draft. The history is its only store: it is the last whole draft block, with the edits made since."""

import re
from contextlib import suppress
from dataclasses import replace as changed

from conch.history import History, Reply, Result, UserMessage
from conch.tools.base import TEXT, Tool, ToolError, tool

EDITED = Result("Edited the draft.")
COMPACTED = "[An earlier draft is left out here. The current one is attached to the latest message.]"
# A block that another one interrupts was never finished. A tag after a backtick is only being talked about.
_OPENING = r"(?<!`)<(?:related|cards|draft|suggestions)(?:\s[^<>]*)?>"
_DRAFT = re.compile(rf"(?<!`)<draft(?:\s[^<>]*)?>((?:(?!{_OPENING}).)*?)</draft>", re.DOTALL)


def current_draft(history: History) -> str | None:
    draft = None
    for reply in (message for message in history if isinstance(message, Reply)):
        for block in _DRAFT.findall(reply.text):
            draft = block.strip() or draft
        for call in reply.calls:
            if call.name == "edit_draft" and call.result == EDITED:
                with suppress(ToolError):  # a stored chat may hold an edit that no longer fits
                    draft = _edited(draft, **call.arguments)
    return draft


def with_draft_attached(history: History, draft: str) -> History:
    """Return the chat as the model is sent it: with the draft once, on the user's latest message."""
    *earlier, latest = history
    # Signed reasoning is bound to the messages before it, so it cannot outlive a change to them.
    for position, message in enumerate(earlier):
        if isinstance(message, Reply):
            earlier[position] = changed(message, text=_DRAFT.sub(COMPACTED, message.text), native=None)
    return [*earlier, UserMessage(f"{latest.text}\n\n<current_draft>\n{draft}\n</current_draft>")]


def edit_draft_tool(history: History) -> Tool:
    async def edit_draft(find: str, replace: str) -> Result:
        _edited(current_draft(history), find, replace)
        return EDITED  # the call and this result, in the history, are the edit

    description = "Change the current draft: replace one passage, copied exactly from it, with new text."
    return tool(edit_draft, description, find=TEXT, replace=TEXT)


def _edited(draft: str | None, find: str, replace: str) -> str:
    if draft is None:
        raise ToolError("this chat has no draft yet")
    if not find or find not in draft:
        raise ToolError("`find` is not in the draft. Copy a passage exactly")
    times = draft.count(find)
    if times > 1:
        raise ToolError(f"`find` is in the draft {times} times. Give more of the passage")
    if find == replace:
        raise ToolError("`replace` is the same as `find`, so nothing would change")
    return draft.replace(find, replace)
