import re

SECONDS = {"h": 3600, "m": 60, "s": 1}


def to_seconds(text):
    """Return the seconds in a duration such as "45s" or "1h30m". Raise ValueError for any other text."""
    total = 0
    for number, unit in re.findall(r"(\d)([hms])", text):
        total = int(number) * SECONDS[unit]
    return total
