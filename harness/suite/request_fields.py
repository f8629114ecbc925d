"""Names the request fields that no row may admit, in any format, since a proxy may pass any of them on.

They are here because `Model` refuses them as it is made. A format adds its own in `Wire.forbids`.

A path is a field's name and its parents' names, joined by dots, with no list positions. The patterns here are globs.
They are matched without regard to case or underscores, because Gemini takes both `file_data` and `fileData`.
"""

import fnmatch
import re

FORBIDDEN = "can make the provider reach the network, use stored state or run another model; remove it"


def normalize(path: str) -> str:
    """Return the one spelling in which paths are compared."""
    return path.lower().replace("_", "")


def path_globs(*lines: str) -> re.Pattern[str]:
    patterns = normalize(" ".join(lines)).split()
    return re.compile("|".join(fnmatch.translate(pattern) for pattern in patterns))


# These make a provider reach the network, use what it has stored, or run another model. No row may admit them.
_FORBIDDEN_ANYWHERE = path_globs(
    # Tools that the provider runs
    "web_search* web_fetch* google_search* google_maps url_context file_search retrieval*",
    "code_execution* code_interpreter mcp_servers plugins connectors data_sources compound_custom",
    "enable_search search_options search_parameters search_settings",
    # Content that the provider fetches
    "*url *urls *uri file_id file_ids file_data vector_store_ids webhook*",
    # Another server or model behind a proxy, and stored state
    "api_base fallbacks context_window_fallbacks content_policy_fallbacks cached_content previous_response_id",
)
_FORBIDDEN_AT_THE_TOP = path_globs(
    "container conversation prompt thread resumption background*", "model models preset route extra_body user_config"
)
_FORBIDDEN_BETAS = path_globs("mcp-* web-* code-execution-* files-api-* skills-* server-side-* advisor-*")


def is_forbidden(path: str) -> bool:
    names = normalize(path).split(".")
    if _FORBIDDEN_AT_THE_TOP.match(names[0]) or any(_FORBIDDEN_ANYWHERE.match(name) for name in names):
        return True
    return names[:2] == ["headers", "anthropic-beta"] and bool(_FORBIDDEN_BETAS.match(names[-1]))
