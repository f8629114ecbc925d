"""The controls reject what their provider is documented to reject, or passing on them would show little."""

import asyncio
import json

import httpx
import pytest

from conch.engines import engine_for
from conch.history import Result, UserMessage
from conch.model import EngineModel
from conch.tools.base import TEXT, tool
from harness.gateway.model.control import Control


def solve(chat):
    return chat.call_together(("look", {"at": ["a"]}), ("look", {"at": ["b"]}))[1].text


def second_request(provider, name):
    """What Conch really sends after a reply with reasoning and two calls."""

    async def look(at): ...

    async def two_steps():
        engine = engine_for(EngineModel(name, "fake", server.url.removesuffix("/v1"), "key"))
        history, tools = [UserMessage("hi")], [tool(look, "Look.", at={"type": "array", "items": TEXT})]
        history.append(await engine.complete("system", history, tools))
        history[-1].calls[1].result = Result("seen")
        assert (await engine.complete("system", history, tools)).text == "seen"

    server = provider(name, solve)
    asyncio.run(two_steps())
    return json.loads(server.chats[-1].content)


def rename_call(body):
    body["messages"][2]["tool_calls"][0]["id"] = body["messages"][3]["tool_call_id"] = "call_0123456789"


BREAKS = [
    ("anthropic", lambda body: body["system"][0].update(text="changed"), "signature"),
    ("anthropic", lambda body: body["messages"][0]["content"][0].update(text="changed"), "signature"),
    ("anthropic", lambda body: body["messages"][2]["content"].pop(), "needs a tool_result"),
    ("anthropic", lambda body: body["messages"][1]["content"][1].update(id="a:b"), "invalid characters"),
    ("anthropic", lambda body: body["tools"][0]["input_schema"].update(anyOf=[]), "combiner"),
    ("anthropic", lambda body: body["messages"].append({"role": "assistant", "content": "So"}), "prefill"),
    ("openai", lambda body: body["input"][1].pop("encrypted_content"), "not found"),
    ("openai", lambda body: body["input"].pop(1), "without its 'reasoning'"),
    ("openai", lambda body: body["input"].append(body["input"][1]), "following item"),
    ("openai", lambda body: body["input"].pop(), "No tool output"),
    ("openai", lambda body: body["tools"][0]["parameters"]["properties"]["at"].pop("items"), "missing items"),
    ("openai", lambda body: body["tools"][0].update(name="a.b"), "Invalid tool name"),
    ("gemini", lambda body: [part.pop("thoughtSignature", 0) for part in body["contents"][1]["parts"]], "signature"),
    ("gemini", lambda body: body["contents"][2]["parts"].pop(), "must match"),
    ("deepseek", lambda body: body["messages"][2].pop("reasoning_content"), "reasoning_content"),
    ("openrouter", lambda body: body["messages"][2]["reasoning_details"][0].pop("signature"), "reasoning_details"),
    ("mistral", rename_call, "9 characters"),
    ("mistral", lambda body: body["messages"].append({"role": "user", "content": "x"}), "after role 'tool'"),
    ("mistral", lambda body: body.update(stream_options={}), "Extra inputs"),
    ("ollama", lambda body: body["messages"].pop(), "last message"),
]


@pytest.mark.parametrize(("name", "spoil", "said"), BREAKS)
def test_a_control_is_strict(provider, name, spoil, said):
    body = second_request(provider, name)
    spoil(body)
    response = Control(name, solve)(httpx.Request("POST", "http://control", json=body))
    assert response.is_client_error
    assert said in response.json()["error"]["message"]


def test_the_controls_take_reasoning_back_as_litellm_sends_it(provider):
    responses, openrouter = second_request(provider, "openai"), second_request(provider, "openrouter")
    for item in responses["input"]:
        if item.get("type") == "function_call":
            del item["id"]
    assistant = openrouter["messages"][2]
    assistant["reasoning_content"] = assistant.pop("reasoning_details")[0]["text"]
    for name, body in (("openai", responses), ("openrouter", openrouter)):
        assert Control(name, solve)(httpx.Request("POST", "http://control", json=body)).status_code == 200


@pytest.mark.parametrize(
    "response",
    [
        {"output": '[{"a": 1}, {"a": 2}]'},
        {"return_value": [{"a": 1}, {"a": 2}]},
        {"output": [{"type": "text", "text": '[{"a": 1}, {"a": 2}]', "id": "lc_1"}]},
        {"content": '{"a": 1}\n{"a": 2}'},
    ],
)
def test_a_solution_reads_a_result_however_a_library_wraps_it(provider, response):
    body = second_request(provider, "gemini")
    body["contents"][2]["parts"][1]["functionResponse"]["response"] = response
    heard = []
    Control("gemini", heard.append)(httpx.Request("POST", "http://control", json=body))
    assert heard[0].results[1].json() == [{"a": 1}, {"a": 2}]


HELLO = {
    "anthropic": {"messages": [{"role": "user", "content": "Hi"}], "max_tokens": 9},
    "openai": {"input": [{"role": "user", "content": "Hi"}]},
    "gemini": {"contents": [{"role": "user", "parts": [{"text": "Hi"}]}]},
    "openrouter": {"messages": [{"role": "user", "content": "Hi"}]},
}


@pytest.mark.parametrize("name", HELLO)
@pytest.mark.parametrize("absent", [{}, {"tools": None, "system": None, "systemInstruction": None}, {"tools": []}])
def test_a_control_needs_no_system_prompt_and_no_tools(name, absent):
    heard = []
    response = Control(name, heard.append)(
        httpx.Request("POST", "http://control", json=HELLO[name] | absent | {"model": "m"})
    )
    assert response.status_code == 200
    assert [(chat.system, chat.tools, chat.prompt.text) for chat in heard] == [("", {}, "Hi")]
