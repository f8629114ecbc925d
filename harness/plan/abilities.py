"""Says why a column cannot be sent all of a script. Its cell is then skipped, so that nothing is dropped."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from harness.contract.spec import PDF, Script
from harness.plan.resolver import ResolvedModel
from harness.suite.attachments import media_type
from harness.suite.model import PROVIDER_TABLES

_KINDS = {PDF: "a PDF file", "image/gif": "a GIF image"}


def cannot_send(column: ResolvedModel, script: Script, suite_folder: Path, *, has_environment: bool) -> str | None:
    """Return the reason, if any. Raises `Fault` for an attachment that cannot be read."""
    agent = column.row.agent
    if agent and not agent.conch_tools:
        who = "Without conch_tools=True, a function" if agent.function else "With conch_tools=False, an agent"
        if script.apps or script.site or has_environment:
            return f"{who} cannot reach a task's apps, site or environment."
        if script.functions:
            return f"{who} cannot reach a task's functions."
    speakers = script.speakers
    attached = [path for say in script.turns for path in say.attach]
    if not (attached or script.history or script.response_schema):
        return None
    media_types = [media_type(path, suite_folder.resolve()) for path in attached]
    for role, model in column.models_by_role(speakers=speakers).items():
        if role in speakers and (reason := _refusal(model, script, media_types)):
            return reason
    return None


def judge_cannot_see(judge: ResolvedModel, script: Script, suite_folder: Path) -> str | None:
    """A judge that is not shown an attachment would guess at it."""
    media_types = [media_type(path, suite_folder.resolve()) for say in script.turns for path in say.attach]
    reason = media_types and _refusal(judge, Script(turns=script.turns, tools=[]), media_types)
    return f"The judge must see what is attached. {reason}" if reason else None


def _refusal(model: ResolvedModel, script: Script, media_types: Sequence[str]) -> str | None:
    row, schema = model.row, script.response_schema
    if row.agent:
        if media_types:
            return "An agent is given only the text of a turn, so it cannot be sent an attachment."
        return "An agent writes its own requests, so it cannot be sent a response_schema." if schema else None
    if media_types and not row.sees:
        return f"The row {row.name} has sees=False, so it cannot be sent an attachment."

    model_id = model.model_id or row.ids[0]
    dialect = PROVIDER_TABLES[row.provider]["dialect"]
    for pattern, fields in dialect.get("models", {}).items():
        if re.match(pattern, model_id.rpartition("anthropic.")[2]):  # Bedrock puts a prefix before Claude's ids
            dialect = dialect | fields
    speakers = [role for message in script.history for role in message]
    needs = {
        "an attachment": media_types,
        **{words: kind in media_types for kind, words in _KINDS.items()},
        "a response_schema": schema,
        "a response_schema together with tools": schema and (script.functions or script.apps or script.tools != []),
        "a response_schema with a recursive or free-form part": schema and not _is_spelt_out(schema, schema, {}),
        "a history that ends with the user": speakers[-1:] == ["user"],
    }
    for what in dialect.get("cannot_take", ()):
        if needs[what]:
            return f"{row.provider}:{model_id} cannot be sent {what}."
    if len(media_types) > dialect.get("max_images", len(media_types)):
        return f"{row.provider}:{model_id} cannot be sent more than {dialect['max_images']} attachments."
    return None


def _is_spelt_out(node: Any, root: dict[str, Any], refs: dict[str, bool]) -> bool:
    """Say whether a schema gives the type of every value and the fields of every object, to a fixed depth."""
    if not isinstance(node, dict):
        return False
    if ref := node.get("$ref"):
        _, _, pointer = ref.partition("#/")
        target: Any = root if pointer else None
        for name in pointer.split("/"):
            target = target.get(name) if isinstance(target, dict) else None
        if ref not in refs:
            refs[ref] = False  # which is the answer if it is met again inside itself
            refs[ref] = _is_spelt_out(target, root, refs)
        return refs[ref]
    kinds = node.get("type", ())
    options = [option for key in ("anyOf", "oneOf", "allOf") for option in node.get(key, ())]
    parts = [*options, *node.get("properties", {}).values(), *([node.get("items")] if "array" in kinds else ())]
    has_other_fields = node.get("additionalProperties", False) is not False or "patternProperties" in node
    if has_other_fields or ("object" in kinds and not (node.get("properties") or options)):
        return False
    is_typed = bool(kinds or options or node.keys() & {"enum", "const"})
    return is_typed and all(_is_spelt_out(part, root, refs) for part in parts)
