import re

SECONDS = {"h": 3600, "m": 60, "s": 1}


def to_seconds(text):
    """Return the seconds in a duration such as "45s" or "1h30m". Raise ValueError for any other text."""
    if not re.fullmatch(r"(\d+[hms])+", text):
        raise ValueError(f"{text!r} is not a duration")
    return sum(int(number) * SECONDS[unit] for number, unit in re.findall(r"(\d+)([hms])", text))
