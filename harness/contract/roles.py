"""Holds the table of the parts that a model can play in a cell."""

from typing import Literal, NamedTuple

Role = Literal["tested", "partner", "describer"]


class RoleRule(NamedTuple):
    billed: bool  # its cost is part of the cell's; otherwise it is shown apart
    timed: bool  # the tested model's clock runs while it answers
    blamed: bool = False  # its fault is the tested model's fail; otherwise the cell is an error
    opens_chat: bool = False  # it takes turns before the tested model does, and is asked nothing afterwards


ROLES: dict[Role, RoleRule] = {
    "tested": RoleRule(billed=True, timed=True, blamed=True),
    "partner": RoleRule(billed=False, timed=False, opens_chat=True),
    "describer": RoleRule(billed=True, timed=True),
}
