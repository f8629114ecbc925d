"""Serves one tool over HTTP, to whoever has the bearer token in PARCELS_TOKEN. It runs on the host, not in a cell."""

import os

from fastmcp import FastMCP
from fastmcp.server.auth.providers.jwt import StaticTokenVerifier

DEPOTS = {"PX-204": "Inverness", "PX-377": "Carlisle"}

tokens = {os.environ["PARCELS_TOKEN"]: {"client_id": "evals", "scopes": []}}
server = FastMCP("parcels", auth=StaticTokenVerifier(tokens))


@server.tool
def track_parcel(code: str) -> str:
    """Say where the parcel with this code is."""
    return f"{code} is at the depot in {DEPOTS[code]}." if code in DEPOTS else f"There is no parcel {code}."


if __name__ == "__main__":
    # The banner would ask the package index for a newer version.
    server.run(transport="http", host="127.0.0.1", port=int(os.environ.get("PORT", "8472")), show_banner=False)
