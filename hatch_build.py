"""Ships Conch, the image's inputs and the default suite inside the wheel, as data of `harness`."""

from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

FOLDERS = ["conch", "experiments", "fixtures", "images", "starter", "suites", "tasks"]
BUNDLED = [*FOLDERS, "models.py", "mcp.json", "thresholds.json", "accepted.json"]


class Bundle(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        # An editable install reads these from the checkout, so that an edit takes effect at once.
        if version != "editable":
            build_data["force_include"].update({name: f"harness/bundled/{name}" for name in BUNDLED})
