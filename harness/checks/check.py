"""Defines how a check says that a model missed."""

from harness.text import one_line


class Miss(Exception):
    """Fails the model when a check raises it. The message should say what was wanted and what was got."""


class NotMeasured(Exception):
    """Makes the cell an error when a check raises it. The message should say why no verdict can be given."""


class PartnerMiss(Exception):
    """Says that the partner did not do its part, so the tested model was not measured."""


def expect_equal(what: str, got: object, wanted: object) -> None:
    """Raise `Miss` unless the two are equal. `what` names the value in the reason, as in "the total"."""
    if got != wanted:
        raise Miss(f"Wanted {what} to be {one_line(repr(wanted), 200)}, got {one_line(repr(got), 200)}.")
