"""Writes figures, lists and sentences the same way for every report."""

from collections.abc import Iterable, Sequence

from harness.contract.results import Attempt
from harness.contract.roles import RoleInfo


def plural(number: int, noun: str, nouns: str = "") -> str:
    """Write a number with its noun, as in "3 cells". `nouns` is an irregular plural."""
    if number == 1:
        return f"1 {noun}"
    return f"{number:,} {nouns or noun + 's'}"


def listed(names: Iterable[str], limit: int = 12) -> str:
    """Join the distinct names with commas, and count those past the limit."""
    unique = list(dict.fromkeys(names))
    text = ", ".join(unique[:limit])
    if len(unique) > limit:
        text += f" and {len(unique) - limit:,} more"
    return text


def usd(amount: float | None) -> str:
    """Write an amount of dollars with enough digits that a small one never reads as zero."""
    if amount is None:
        return "unknown"
    if amount == 0 or amount >= 0.1:
        return f"${amount:,.2f}"
    if amount >= 0.01:
        return f"${amount:.3f}"
    return f"${amount:.4f}" if amount >= 0.0001 else "<$0.0001"


def usd_total(known: float, *, some_unknown: bool = False, estimated: bool = False) -> str:
    """Write a sum of costs, and say if part of it is an estimate or is missing."""
    text = f"{usd(known)} (estimated)" if estimated else usd(known)
    if not some_unknown:
        return text
    return f"{text} + unknown" if known else "unknown"


def usd_spent(attempts: Sequence[Attempt]) -> str:
    return usd_total(
        sum(attempt.spent_usd for attempt in attempts),
        some_unknown=any(attempt.unknown_cost for attempt in attempts),
        estimated=any(attempt.cost_estimated for attempt in attempts),
    )


def duration(seconds: float) -> str:
    """Write a time as "12.3s", "4m05s" or "2h10m"."""
    if seconds < 100:
        return f"{seconds:.1f}s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes}m{rest:02}s" if minutes < 100 else f"{minutes // 60}h{minutes % 60:02}m"


def percent(share: float | None) -> str:
    """Write a share as a whole percentage. Only all is 100%, and only none is 0%."""
    if share is None:
        return "-"
    if 0 < share < 1:
        share = min(max(share, 0.01), 0.99)
    return f"{share:.0%}"


def percent_within(share: float | None, interval: tuple[float, float]) -> str:
    """Write a share with its interval, as in "80% (49-94%)"."""
    low, high = interval
    return f"{percent(share)} ({low * 100:.0f}-{high:.0%})"


def odds(ratio: float) -> str:
    """Write a likelihood ratio with two digits, as in "4,300 to 1"."""
    return "over a million to 1" if ratio > 1e6 else f"{float(f'{ratio:.2g}'):,.0f} to 1"


def short_digest(image: str | None) -> str:
    """Shorten an image's digest to the twelve characters that Docker shows."""
    return image.rpartition("sha256:")[2][:12] if image else "none"


def image_changed(old: str | None, new: str | None) -> str:
    return f"The image changed from {short_digest(old)} to {short_digest(new)}."


def role_changed(role: str, old: RoleInfo, new: RoleInfo) -> str:
    if old.model != new.model:
        return f"The {role} changed from {old.model} to {new.model}."
    return f"The {role} is still {new.model}, but its row, its settings or its prompt changed."


def model_id_changed(model: str, old: str | None, new: str | None) -> str:
    return f"The model id of {model} changed from {old} to {new}."
