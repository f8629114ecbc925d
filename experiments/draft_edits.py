import json
import re

from harness import Answer, Chat, Experiment, Rate, Record, Script


def evaluate(record: Record) -> dict[str, bool]:
    answer, kind = Answer(record.said), record.expected["kind"]
    attached = [event.text.split() for event in record.events if event.kind == "note" and event.name == "draft"]
    wrote = any(draft.split() not in attached for draft in whole_drafts(answer))  # a copy of the old one is not new
    called, edited = bool(record.called("edit_draft")), bool(record.results("edit_draft"))
    blocks = answer.blocks("suggestions")
    if kind == "unrelated":
        revises = any("revise" in groups(block.data) for block in blocks)
        verdicts = {"hijackRate": called, "unrelatedRevisionRate": revises}
    elif kind == "new":
        verdicts = {"newBlockRate": wrote and not called}
    else:
        verdicts = {"editSuccessRate": wrote or edited}
    if wrote or edited:
        closing = groups(blocks[-1].data) if blocks and blocks[-1].last else set()
        verdicts |= {"draftSuggestionRate": bool(closing), "revisionSuggestionRate": "revise" in closing}
    return verdicts


def whole_drafts(answer: Answer) -> list[str]:
    return [block.body for block in answer.blocks("draft") if block.closed and block.body]


def groups(suggestions: dict[str, object]) -> set[str]:
    """The headings that have a suggestion under them."""
    return {
        heading.strip().lower()
        for heading, under in suggestions.items()
        if isinstance(under, list) and any(isinstance(one, str) and one.strip() for one in under)
    }


def flaw(script: Script) -> str | None:
    history = script.scene.history if script.scene else []
    held = any(whole_drafts(Answer(message.text)) for message in history if message.role == "assistant")
    return None if held else "no message of the assistant's in its history has a whole <draft> block"


def solve(chat: Chat) -> str:
    request = chat.prompt.text.partition("\n\n<current_draft>")[0]
    if re.search(r"\b(write|compose|draft) (me )?(an?|another)\b|\bneed an?\b", request, re.I):
        if "<draft " not in chat.system:
            return "Here is a first version."
        done = f'<draft title="New piece">\nA first version of this: {request}\n</draft>'
    elif re.search(r"^(can you )?(make|change|add|remove|drop|swap|shorten|sign)\b|\bshould say\b", request, re.I):
        draft = chat.prompt.find(r"(?s)<current_draft>\n(.*)\n</current_draft>")
        line = max(draft.splitlines(), key=len)
        done = chat.call("edit_draft", find=line, replace=f"{line} [{request}]").text
    else:
        return "That has nothing to do with the draft, so I have left it as it is."
    if "<suggestions>" not in chat.system:
        return done
    return f"{done}\n\n<suggestions>{json.dumps({'Revise': ['Make it shorter'], 'Next': ['Save it']})}</suggestions>"


EXPERIMENT = Experiment(
    id="draft-edits",
    summary="Edits a chat's draft when asked to, writes a new one when asked to, and otherwise leaves it alone",
    kinds=["unrelated", "new", "change"],
    rates=[
        Rate("hijackRate", "lower", "An unrelated request led to a call of edit_draft."),
        Rate("newBlockRate", "higher", "Wanted a whole new draft and no edit."),
        Rate("editSuccessRate", "higher", "The draft was not changed."),
        Rate("draftSuggestionRate", "higher", "A draft was written or changed, with no suggestions at the end."),
        Rate("revisionSuggestionRate", "higher", 'No closing suggestion is under "Revise".'),
        Rate("unrelatedRevisionRate", "lower", 'An unrelated answer has "Revise" suggestions.'),
    ],
    evaluate=evaluate,
    solve=solve,
    flaw=flaw,
)
