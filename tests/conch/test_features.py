"""Search, the modes and drafts, as they reach the wire."""

import json

import pytest

from harness import Say, Script
from harness.contract.spec import ChatSetup
from harness.gateway.model.control import idle
from harness.gateway.model.providers import PROVIDERS
from harness.gateway.wires import is_costly
from harness.gateway.wires.shapes import violation
from tests.experiments.play import RESULT, items_of, play

WIRES = ["anthropic", "openai", "gemini", "deepseek", "mistral", "openrouter", "ollama"]


def script(*turns, **scene):
    return Script(turns=[Say(text=text) for text in turns or ["Hello"]], scene=ChatSetup(**scene))


def heard(provider, folder, *scripts):
    chats = []
    play(scripts, provider("openrouter", lambda chat: chats.append(chat) or "OK"), folder)
    return chats


def outcomes(record):
    return [(event.text, event.failed) for event in record.events if event.kind == "result"]


def test_the_features_are_only_there_when_set_up(provider, tmp_path):
    task = Script(turns=[Say(text="Hello")])
    plain, adaptive, quick = heard(provider, tmp_path, task, script(), script(mode="quick"))
    assert adaptive.system.startswith(f"{plain.system}\n\nToday is")
    assert adaptive.tools.keys() - plain.tools.keys() == {"search", "edit_draft"}
    assert set(quick.tools) == {"search", "fetch", "edit_draft", "remember", "recall"}
    assert "browser_handoff" in adaptive.system and "browser_handoff" not in quick.system
    assert all("Today is 2026-09-14." in chat.system for chat in (adaptive, quick))


def test_the_prompt_tells_only_of_what_is_offered(provider, tmp_path):
    scripts = [Script(turns=[Say(text="Hello")], tools=tools) for tools in ([], ["recall", "shell"])]
    none, some, quick = heard(provider, tmp_path, *scripts, script(mode="quick"))
    assert "tool" not in none.system and "recall" not in none.system
    assert "recall" in some.system and "browser" not in quick.system
    assert not any(words in some.system for words in ("remember", "browser", "use ask"))


@pytest.mark.parametrize("name", WIRES)
def test_a_stored_chat_and_each_modes_options_suit_every_provider_and_the_gateway(provider, tmp_path, name):
    stored = items_of("draft-edits").task("change-time").script_for(0, 1).scene.history
    server = provider(name, idle)
    records = play([script(history=stored, mode=mode) for mode in ("adaptive", "quick")], server, tmp_path, name)
    assert all(record.answer == idle(None) for record in records)
    adaptive, quick = (json.loads(request.content) for request in server.chats)
    wire = PROVIDERS[name].wire
    for request in (quick, adaptive):
        assert not violation(request, wire.shape, forbids=wire.forbids, is_costly=is_costly)
    options = [body.get("generationConfig", body).keys() for body in (adaptive, quick)]
    assert len(options[1] - options[0]) == 1


def test_search_is_pinned_and_trimmed_and_only_its_own_pages_can_be_fetched(provider, tmp_path):
    def solve(chat):
        chat.call("search", query="anything")
        chat.call("fetch", url=RESULT["url"] + "0#top")
        chat.call("fetch", url=RESULT["url"] + "/other")
        return chat.call("browser_open", url=RESULT["url"] + "0").text

    results = [RESULT | {"url": f"{RESULT['url']}{n}", "snippet": "s" * 999, "page": "p" * 50_000} for n in range(10)]
    [record] = play([script(results=results)], provider("openrouter", solve), tmp_path)
    (found, _), (page, _), *refused = outcomes(record)
    assert found.count("\nurl: ") == 8 and "s" * 400 + "…" in found and "s" * 401 not in found
    assert page.startswith("p" * 40_000 + "\n[Only the first")
    assert [failed for _, failed in refused] == [True, True]
    assert [event.name for event in record.events if event.kind == "refusal"] == ["fetch", "browser_open"]


def test_old_drafts_are_compacted_and_the_current_one_is_sent_once(provider, tmp_path):
    server = provider("openrouter", idle)
    play([items_of("draft-edits").task("change-start").script_for(0, 1)], server, tmp_path)
    messages = [message["content"] for message in json.loads(server.chats[0].content)["messages"][1:]]
    assert "I like plants" not in str(messages) and str(messages).count("I can start in November") == 1
    assert messages[-1].startswith("Add that I have a driving licence.\n\n<current_draft>\nDear Ms Lindqvist,")


@pytest.mark.parametrize("name", ["anthropic", "openai", "gemini"])
def test_edits_build_on_each_other_across_turns(provider, tmp_path, name):
    def solve(chat):
        if chat.prompt.text == "Write":
            chat.call("edit_draft", find="a", replace="b")
            return "<draft>one two two</draft>"
        if chat.prompt.text.startswith("Edit"):
            for find, replace in [("two", "2"), ("three", "3"), ("one", "one"), ("one two", "1"), ("1 two", "1 2")]:
                chat.call("edit_draft", find=find, replace=replace)
        return chat.prompt.text

    [record] = play([script("Write", "Edit", "Show")], provider(name, solve), tmp_path, name)
    wanted = ["no draft yet", "2 times", "not in the draft", "nothing would change", "Edited", "Edited"]
    assert all(words in text for words, (text, _) in zip(wanted, outcomes(record), strict=True))
    assert record.answer == "Show\n\n<current_draft>\n1 2\n</current_draft>"
