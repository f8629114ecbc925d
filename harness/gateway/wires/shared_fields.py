"""Request fields that agents' libraries send in more than one format."""

import re

from harness.gateway.wires.shapes import (
    ANY,
    SAMPLING,
    Fields,
)

DIRECT_CALLER: Fields = {"caller": {"type": {"direct"}}}
TOOL_OPTIONS: Fields = {"allowed_callers": [{"direct"}], "defer_loading": bool}
OUTPUT_FORMAT: Fields = {"type": str, "name": str, "description": str, "strict": bool, "schema": ANY}
BREAKPOINT: Fields = {"prompt_cache_breakpoint": {"mode": str, "ttl": str}}
INLINE_FILE: Fields = {"filename": str, "file_data": re.compile(r"data:[\w.+/-]+;base64,")}
CUSTOM_TOOL: Fields = {"name": str, "description": str, "format": ANY}  # the client runs it, on free text
OPENAI: Fields = {
    **SAMPLING,
    "metadata": ANY,
    "parallel_tool_calls": bool,
    "prompt_cache_key": str,
    "prompt_cache_options": {"mode": str, "ttl": str, "comparison_response_id": str, "prewarm": bool},
    "prompt_cache_retention": str,
    "safety_identifier": str,
    "service_tier": {"auto", "default"},
    "store": bool,
    "stream_options": {"include_usage": bool, "include_obfuscation": bool},
    "top_logprobs": int,
    "user": str,
}
