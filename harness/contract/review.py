"""What a run means beside the runs before it."""

from pydantic import BaseModel


class Review(BaseModel):
    baseline: str | None = None
