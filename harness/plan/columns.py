"""Says what a model's name on the command line stands for: a row, a control or `provider:model-id`, and a variant."""

from collections.abc import Sequence
from dataclasses import replace

from harness.errors import UsageError, unknown
from harness.gateway.model.providers import PROVIDERS
from harness.suite.load import Suite
from harness.suite.model import CLOUD_PROVIDERS, Model
from harness.suite.variant import BASE, Variant

CONTROLS = ("reference", "idle")
ENGINES = (
    *PROVIDERS,
    *CLOUD_PROVIDERS,
    *(f"{provider}@{cloud}" for cloud, served in CLOUD_PROVIDERS.items() for provider in served),
)
_PLAIN_DIALECT = "openrouter"  # the one that a control speaks unless it is named as in `reference@gemini`


def control_of(name: str) -> str | None:
    """Return `reference` or `idle` if the name is a control's."""
    kind = name.lower().partition("@")[0]
    return kind if kind in CONTROLS else None


def expand_all(names: Sequence[str], suite: Suite) -> list[str]:
    expanded = []
    for name in names:
        expanded += [row.name for row in suite.models.values()] if name.lower() == "all" else [name]
    return expanded


def unnamed_rows(names: Sequence[str], suite: Suite, required: Sequence[str] = ()) -> set[str]:
    """Return the rows that take part only as part of the whole matrix, and not by name."""
    named = {split_variant(name, suite)[0].lower() for name in (*names, *required)}
    return set(suite.models) - named if not names or "all" in named else set()


def split_variant(name: str, suite: Suite) -> tuple[str, Variant | None]:
    """Split a column's name, `ROW+VARIANT`, in two. A row or a model's id may itself have a `+`."""
    row, plus, variant = name.rpartition("+")
    if not plus or name.lower() in suite.models:
        return name, None
    if variant.lower() in suite.variants:
        return row, suite.variants[variant.lower()]
    if row.lower() in suite.models or control_of(row):
        raise unknown("variant", variant, suite.variants)
    return name, None


def cross_with_variants(names: Sequence[str], chosen: Sequence[str], suite: Suite) -> list[str]:
    """Return the columns: each model with each chosen variant, or else with `base` and all of them."""
    known = [BASE, *suite.variants]
    for variant in chosen:
        if variant.lower() not in known:
            raise unknown("variant", variant, known)
    columns = []
    for name in names:
        if split_variant(name, suite)[1]:
            columns.append(name)
            continue
        for variant in map(str.lower, chosen or known):
            columns.append(name if variant == BASE else f"{name}+{suite.variants[variant].name}")
    return columns


def row_for(name: str, suite: Suite) -> Model:
    if kind := control_of(name):
        if name.lower() in suite.models:
            raise UsageError(f"{name!r} is a control's name. Rename that row in models.py.")
        return _control(name, kind, suite)
    if row := suite.models.get(name.lower()):
        return replace(row, name=name)
    prefix, colon, model_id = name.partition(":")
    if not colon:
        raise unknown("model", name, [*suite.models, *CONTROLS])
    if not model_id or not model_id.isprintable() or set(model_id) & set(" ,?#%\\") or ".." in model_id:
        raise UsageError(f"{name!r} has no usable model id. Write it as {prefix.lower()}:MODEL-ID.")
    if prefix.lower() == "compatible":
        raise UsageError(f"{name!r} has no server. Add a row with a base_url to models.py, and name that row.")
    provider, cloud = provider_and_cloud(prefix)
    local = provider in PROVIDERS and PROVIDERS[provider].local
    named = Model(name, provider, [model_id], cloud=cloud, sees=not local, time_scale=2 if local else 1)
    # What a row says of this very model still holds: its context, its sight and its price.
    for row in suite.models.values():
        if row.served_by == named.served_by and model_id in row.ids and not (row.agent or row.base_url):
            return replace(row, name=name, ids=[model_id])
    return named


def require_model(name: str, suite: Suite, job: str) -> None:
    """Raise `UsageError` if the name is a control's or an agent's, which can only be tested."""
    row = row_for(split_variant(name, suite)[0], suite)
    if control_of(row.name) or row.agent:
        raise UsageError(f"{name} is {'an agent' if row.agent else 'a control'}, which cannot {job}. Name a model.")


def _control(name: str, kind: str, suite: Suite) -> Model:
    """Make a control's row. After the @ comes a provider to speak as, or a row whose agent is to be driven."""
    through = name.partition("@")[2] or _PLAIN_DIALECT
    if (row := suite.models.get(through.lower())) and row.agent:
        ids = row.ids[:1] if row.agent.function else [kind]  # an app may have its model's id written in it
        return replace(row, name=name, ids=ids, context=1_000_000, sees=True, partner=None)
    provider, cloud = provider_and_cloud(through)
    model_id = PROVIDERS[provider].control_model if provider in PROVIDERS else None
    return Model(name, provider, [model_id or kind], cloud=cloud, context=1_000_000, base_url="control")


def provider_and_cloud(name: str) -> tuple[str, str | None]:
    """Read a provider's name, such as `gemini`, `bedrock` or `claude-code@bedrock`."""
    if name.lower() not in ENGINES:
        raise unknown("provider", name, ENGINES)
    provider, _, cloud = name.lower().partition("@")
    return provider, cloud or None
