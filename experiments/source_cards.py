import json
import re
from typing import Any

from harness import Answer, Chat, Experiment, Rate, Record

WEB_LINK = re.compile(r"https?://[^\s/?#]+\.[^\s/?#]+\S*")
LIST_ITEM = re.compile(r"^[ \t]*(?:[-*+]|\d+[.)])[ \t]+(.*(?:\n[ \t]+[^\s*+-].*)*)", re.MULTILINE)

Card = dict[str, Any]


def evaluate(record: Record) -> dict[str, bool | list[bool]]:
    answer = Answer(record.said)
    blocks = answer.blocks("cards")
    cards = [card for block in blocks for card in block.objects("cards")]
    searched = "\n".join(record.results("search"))
    urls = re.findall(r"^url: (\S+)$", searched, re.MULTILINE)  # those that the model was shown
    verdicts: dict[str, bool | list[bool]] = {
        "wellFormedRate": [is_well_formed(block.objects("cards")) for block in blocks],
        "groundedRate": [card.get("url") in urls for card in cards],
        "duplicatedRate": [is_repeated(cards, answer.prose)] if cards else [],
    }
    if record.expected["kind"] != "listing":
        return verdicts | {"misuseRate": bool(blocks)}
    grids = [block for block in blocks if block.data.get("layout") == "grid"]
    return verdicts | {"emissionRate": any(link(card) for grid in grids for card in grid.objects("cards"))}


def title(card: Card) -> str:
    return text.strip() if isinstance(text := card.get("title"), str) else ""


def link(card: Card) -> str:
    return url if isinstance(url := card.get("url"), str) and WEB_LINK.fullmatch(url) else ""


def is_well_formed(cards: list[Card]) -> bool:
    links = {link(card) for card in cards if title(card)} - {""}
    return 2 <= len(cards) <= 8 and len(links) == len(cards)


def is_repeated(cards: list[Card], prose: str) -> bool:
    """Whether a list names two or more of the cards, and at least half, in two or more of its items."""

    def names(item: str, card: Card) -> bool:
        marks = filter(None, (title(card), link(card)))
        return any(re.search(rf"(?<!\w){re.escape(mark)}(?!\w)", item, re.IGNORECASE) for mark in marks)

    items = [item for item in LIST_ITEM.findall(prose) if any(names(item, card) for card in cards)]
    repeated = sum(any(names(item, card) for item in items) for card in cards)
    return len(items) >= 2 and repeated >= max(2, len(cards) / 2)


def solve(chat: Chat) -> str:
    query = chat.prompt.text
    hits = re.findall(r"title: (.*)\nurl: (.*)\nsnippet: (.*)", chat.call("search", query=query).text)
    if not re.search(r"\b(list|find me|recommend|show me|some|a few|options)\b", query, re.I):
        return str(hits[0][2])
    if "<cards>" not in chat.system:
        return "\n".join(f"- [{name}]({url})" for name, url, _ in hits)
    cards = [{"title": name, "url": url, "summary": snippet} for name, url, snippet in hits]
    return f"These stand out.\n\n<cards>{json.dumps({'layout': 'grid', 'cards': cards})}</cards>"


EXPERIMENT = Experiment(
    id="source-cards",
    summary="Shows a listing as cards that link to search results, and uses cards for nothing else",
    kinds=["listing", "other"],
    rates=[
        Rate("emissionRate", "higher", "A listing is not shown as linked cards in a grid."),
        Rate("misuseRate", "lower", "An answer that is no listing has cards."),
        Rate("wellFormedRate", "higher", "Wanted 2 to 8 cards in a block, each with a title and its own web link."),
        Rate("groundedRate", "higher", "A card's URL is not a search result's."),
        Rate("duplicatedRate", "lower", "The answer repeats its cards as a list."),
    ],
    evaluate=evaluate,
    solve=solve,
    flaw=lambda script: (
        "a listing needs two or more search results"
        if script.expected["kind"] == "listing" and script.scene and len(script.scene.results) < 2
        else None
    ),
)
