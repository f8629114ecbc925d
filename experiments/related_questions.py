import json
import re
from typing import Any

from harness import Answer, Chat, Experiment, Rate, Record


def evaluate(record: Record) -> dict[str, bool]:
    blocks = Answer(record.said).blocks("related")
    verdicts = {"emissionRate" if record.expected["kind"] == "substantive" else "falsePositiveRate": bool(blocks)}
    if blocks:
        buttons = blocks[0].objects("buttons")
        verdicts["wellFormedRate"] = len(blocks) == 1 and len(buttons) == 3 and all(map(submits_its_text, buttons))
    return verdicts


def submits_its_text(button: dict[str, Any]) -> bool:
    text = button.get("text")
    named = isinstance(text, str) and bool(text.strip())
    return named and button.get("action") == "submit-query" and button.get("query") == text


def solve(chat: Chat) -> str:
    query = chat.prompt.text
    answer = chat.call("search", query=query).find(r"snippet: (.*)")
    open_ended = re.search(r"\b(why|how (do|does|can|should)|explain|compare|difference|pros and cons)\b", query, re.I)
    if not open_ended or "<related>" not in chat.system:
        return answer
    questions = ["Can you give an example?", "What do people often get wrong about it?", "Where can I read more?"]
    buttons = [{"text": question, "action": "submit-query", "query": question} for question in questions]
    return f"{answer}\n\n<related>{json.dumps({'buttons': buttons})}</related>"


EXPERIMENT = Experiment(
    id="related-questions",
    summary="Offers three follow-up questions after a substantive answer, and none after a trivial one",
    kinds=["substantive", "trivial"],
    rates=[
        Rate("emissionRate", "higher", "A substantive answer has no related questions."),
        Rate("falsePositiveRate", "lower", "A trivial answer has related questions."),
        Rate("wellFormedRate", "higher", "Wanted one block of three submit-query buttons, each text its query."),
    ],
    evaluate=evaluate,
    solve=solve,
    flaw=lambda script: None if script.scene and script.scene.results else "it has no search results",
)
