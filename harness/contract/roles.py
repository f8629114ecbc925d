"""The table of the parts that a model can play in a cell. A new role is a name in `Role` and a line in `ROLES`."""

from typing import Literal, NamedTuple

from pydantic import BaseModel, Field

Role = Literal["tested", "partner", "describer", "judge", "user"]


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
    "user": RoleRule(billed=False, timed=False),
}


class RoleInfo(BaseModel):
    """The model that is a whole run's judge, or plays its simulated users."""

    name: str = Field(description="As its flag takes it.")
    model: str = Field(description="As `provider:model-id`.")
    digest: str = Field(description="Changes with its row, its settings and the prompt that it is sent.")

    @property
    def model_id(self) -> str:
        return self.model.partition(":")[2]
