"""Reaches a maker's API through a cloud. The host routes, signs and translates, and a cell knows nothing of it."""

from harness.gateway.model.clouds.azure import Azure
from harness.gateway.model.clouds.bedrock import Bedrock
from harness.gateway.model.clouds.cloud import Cloud
from harness.gateway.model.clouds.vertex import Vertex

# By a row's `cloud`. `CLOUD_PROVIDERS`, in harness/suite/model.py, says whose models each one serves.
CLOUDS: dict[str, type[Cloud]] = {"azure": Azure, "bedrock": Bedrock, "vertex": Vertex}
OIDC_VARIABLES = ("ACTIONS_ID_TOKEN_REQUEST_TOKEN",)  # with which a workflow signs in to any of them
