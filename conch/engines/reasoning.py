"""Separates the reasoning that a model wrote inside its text from its answer.

A server with no reasoning parser passes the model's own tags through, and each family of models has different ones.
"""

import re

# Each opening tag, with its closing tag.
_TAGS = {
    "<think>": "</think>",
    "<thinking>": "</thinking>",
    "<thought>": "</thought>",
    "<reasoning>": "</reasoning>",
    "<seed:think>": "</seed:think>",
    "<mm:think>": "</mm:think>",
    "[think]": "[/think]",
    "◁think▷": "◁/think▷",
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|start_thinking|>": "<|end_thinking|>",
    "<|channel>thought": "<channel|>",
    "<|channel|>analysis<|message|>": "<|end|><|start|>assistant<|channel|>final<|message|>",
}
# An answer in XML may well have such an element, so this tag marks reasoning only where it begins the text.
_ONLY_AT_THE_START = ("<reasoning>", "</reasoning>")

_ANY_TAG = "|".join(re.escape(tag) for tag in (*_TAGS, *_TAGS.values()))
# Markdown code is matched too, so that a tag which the model only quotes is passed over.
_CODE_OR_TAG = re.compile(rf"```.*?```|`[^`\n]*`|(?P<tag>{_ANY_TAG})", re.DOTALL | re.IGNORECASE | re.ASCII)


def split_reasoning(text: str) -> tuple[str, str]:
    """Return the answer and the reasoning in a model's text. Text with no reasoning is returned unchanged."""
    answer = ""
    thoughts = []
    position = 0  # where the text that has not been sorted yet begins
    search_from = 0
    while match := _CODE_OR_TAG.search(text, search_from):
        search_from = match.end()
        if match["tag"] is None:
            continue
        tag = match["tag"].lower()
        before = answer + text[position : match.start()]
        begins_the_text = not before.strip()
        if tag in _ONLY_AT_THE_START and not begins_the_text:
            continue

        if tag not in _TAGS:
            # A closing tag with no opening: the server's template put the opening tag in the prompt.
            thoughts.append(before)
            answer = ""
        elif closing := _find_closing(tag, text, match.end()):
            thoughts.append(text[match.end() : closing.start()])
            answer = before
            search_from = closing.end()
        elif begins_the_text:
            # The model never finished reasoning, so it gave no answer.
            thoughts.append(text[match.end() :])
            search_from = len(text)
        else:
            break
        position = search_from

    if not thoughts:
        return text, ""
    answer += text[position:]
    return answer.strip(), "\n".join(thought.strip() for thought in thoughts if thought.strip())


def _find_closing(opening: str, text: str, start: int) -> re.Match[str] | None:
    return re.compile(re.escape(_TAGS[opening]), re.IGNORECASE).search(text, start)
