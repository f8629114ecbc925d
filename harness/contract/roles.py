"""The table of the parts that a model can play in a cell. A new role is a name in `Role` and a line in `ROLES`."""

from typing import Literal, NamedTuple

Role = Literal["tested", "partner", "describer", "judge"]


class RoleRule(NamedTuple):
    billed: bool  # its cost is part of the cell's; otherwise it is shown apart
    timed: bool  # the tested model's clock runs while it answers
    blamed: bool = False  # its fault is the tested model's fail; otherwise the cell is an error
    takes_turns: bool = False  # a script's message may go to it, and `reference` plays it in a task's solution
    opens_chat: bool = False  # its turns come before the tested model's, and it is asked nothing afterwards


ROLES: dict[Role, RoleRule] = {
    "tested": RoleRule(billed=True, timed=True, blamed=True, takes_turns=True),
    "partner": RoleRule(billed=False, timed=False, takes_turns=True, opens_chat=True),
    "describer": RoleRule(billed=True, timed=True),
    "judge": RoleRule(billed=False, timed=False),
}
