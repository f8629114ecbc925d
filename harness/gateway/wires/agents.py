"""What agent frameworks send beyond what Conch's engines do. None of it makes a provider reach the network."""

from dataclasses import replace

from harness.gateway.wires.anthropic import ANTHROPIC
from harness.gateway.wires.chat import CHAT
from harness.gateway.wires.gemini import FUNCTION, GEMINI, PART, either_spelling
from harness.gateway.wires.programs import CLAUDE_CODE
from harness.gateway.wires.responses import ITEM, RESPONSES, stored_reference
from harness.gateway.wires.shapes import ANY, NUMBER, By

_SAMPLING = dict.fromkeys(("temperature", "top_p", "top_k", "seed", "presence_penalty", "frequency_penalty"), NUMBER)
_FORMAT = {"type": str, "name": str, "description": str, "strict": bool, "schema": ANY}
_OPENAI = _SAMPLING | {"parallel_tool_calls": bool, "user": str, "prompt_cache_key": str, "store": bool}

(_MESSAGE,) = CHAT.shape["messages"]
_CHAT = _OPENAI | {
    "messages": [
        _MESSAGE.plus(
            user=_MESSAGE.shapes["user"] | {"name": str},
            assistant=_MESSAGE.shapes["assistant"] | {"name": str, "refusal": str, "annotations": [set()]},
        )
    ],
    "tool_choice": (CHAT.shape["tool_choice"], By("type", function={"function": {"name": str}})),
    "response_format": {"type": str, "json_schema": _FORMAT},
    "max_completion_tokens": int,
    "reasoning_effort": str,
    "stop": (str, [str]),
    "n": {1},
    "usage": {"include": bool},
}
_RESPONSES = _OPENAI | {
    "input": (str, [ITEM.plus(function_call_output=ITEM.shapes["function_call_output"] | {"id": str, "status": str})]),
    "tool_choice": (RESPONSES.shape["tool_choice"], By("type", function={"name": str})),
    "text": {"verbosity": str, "format": _FORMAT},
    "include": [{"reasoning.encrypted_content"}],
    "truncation": {"auto", "disabled"},
}
(_TOOL,) = ANTHROPIC.shape["tools"]
_ANTHROPIC = CLAUDE_CODE.shape | _SAMPLING
_ANTHROPIC |= {
    "tools": [_TOOL.plus(custom=_TOOL.shapes["custom"] | {"strict": bool})],
    "tool_choice": {"type": {"auto", "none", "any", "tool"}, "name": str, "disable_parallel_tool_use": bool},
    "stop_sequences": [str],
}
_CONTENT = {"role": str, "parts": [PART | either_spelling(function_response={"id": str, "name": str, "response": ANY})]}
_GEMINI = either_spelling(
    contents=[_CONTENT],
    tools=[either_spelling(function_declarations=[FUNCTION | {"parameters": ANY}])],
    tool_config=either_spelling(function_calling_config=either_spelling(mode=str, allowed_function_names=[str])),
    generation_config=either_spelling(
        **_SAMPLING,
        max_output_tokens=int,
        stop_sequences=[str],
        response_mime_type=str,
        response_json_schema=ANY,
        response_modalities=[{"TEXT"}],
        thinking_config=either_spelling(include_thoughts=bool, thinking_budget=int, thinking_level=str),
    ),
)

FOR_AGENTS = {
    "chat": replace(CHAT, shape=CHAT.shape | _CHAT),
    "responses": replace(RESPONSES, shape=RESPONSES.shape | _RESPONSES, objection=stored_reference),
    "anthropic": replace(
        CLAUDE_CODE, shape=ANTHROPIC.shape | _ANTHROPIC, targets=[*ANTHROPIC.targets, *CLAUDE_CODE.targets]
    ),
    "gemini": replace(GEMINI, shape=GEMINI.shape | _GEMINI),
}
