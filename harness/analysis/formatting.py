"""Figures, lists and sentences, worded the same in every report."""

from collections.abc import Iterable

from harness.contract.results import Cell

# By kind of finding, the most urgent first.
HEADINGS = {
    "regression": "Confirmed regressions",
    "open": "Regressions still open",
    "costlier": "Costlier",
    "slower": "Slower",
    "fixed": "Fixed",
    "unconfirmed": "Unconfirmed",
    "flaky": "Flaky",
    "accepted": "Accepted regressions",
}


def plural(number: int, noun: str, nouns: str = "") -> str:
    return f"{number:,} {noun if number == 1 else nouns or noun + 's'}"


def listed(names: Iterable[str], limit: int = 12) -> str:
    unique = list(dict.fromkeys(names))
    return ", ".join(unique[:limit]) + (f" and {len(unique) - limit:,} more" if len(unique) > limit else "")


def usd(amount: float | None) -> str:
    if amount is None:
        return "unknown"
    if 0 < amount < 0.0001:
        return "<$0.0001"
    return f"${amount:.4f}" if 0 < amount < 0.01 else f"${amount:.3f}" if 0 < amount < 0.1 else f"${amount:,.2f}"


def usd_total(known: float, *, some_unknown: bool) -> str:
    if not some_unknown:
        return usd(known)
    return f"{usd(known)} + unknown" if known else "unknown"


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.1f}s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes}m{rest:02}s" if minutes < 100 else f"{minutes // 60}h{minutes % 60:02}m"


def percent(share: float | None) -> str:
    if share is None:
        return "-"
    return f"{min(max(share, 0.01), 0.99) if 0 < share < 1 else share:.0%}"  # only all is 100%, and only none 0%


def percent_within(share: float | None, interval: tuple[float, float]) -> str:
    low, high = interval
    return f"{percent(share)} ({low * 100:.0f}-{high:.0%})"


def short_digest(image: str | None) -> str:
    return image.rpartition("sha256:")[2][:12] if image else "none"


def image_changed(old: str | None, new: str | None) -> str:
    return f"The image changed from {short_digest(old)} to {short_digest(new)}."


def model_id_changed(model: str, old: str | None, new: str | None) -> str:
    return f"The model id of {model} changed from {old} to {new}."


def other_refusals(cell: Cell) -> list[str]:
    """Those that the cell's reason does not already give."""
    told = (f"The {one.by} refused {one.tool}: {one.reason}" for one in cell.refusals)
    return [text for text in told if not cell.reason.startswith(f"{text}.")]
