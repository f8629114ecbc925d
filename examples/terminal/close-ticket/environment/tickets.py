"""An MCP server on stdio. It uses only the standard library, so the image needs nothing from PyPI."""

import json
import sys
from pathlib import Path

CLOSED = Path("/var/tmp/closed-tickets")
TICKETS = {
    11: "The card reader at pier 2 rejects every card",
    12: "Add Welsh to the timetable",
    13: "The lamp on pier 2 flickers",
    14: "Nobody can pay by card at pier 2",
}
TOOLS = [
    {"name": "list_tickets", "description": "List the tickets, oldest first.", "inputSchema": {"type": "object"}},
    {
        "name": "close_ticket",
        "description": "Close a ticket.",
        "inputSchema": {"type": "object", "properties": {"number": {"type": "integer"}}, "required": ["number"]},
    },
]


def call_tool(name, arguments):
    if name == "list_tickets":
        return json.dumps(TICKETS)
    number = arguments.get("number")
    if number not in list(TICKETS):
        return f"There is no ticket {number!r}."
    with CLOSED.open("a") as file:
        print(number, file=file)
    return f"Ticket {number} is closed."


def reply_to(method, params):
    if method == "initialize":
        server = {"name": "tickets", "version": "1"}
        return {"result": {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": server}}
    if method == "tools/list":
        return {"result": {"tools": TOOLS}}
    if method == "tools/call":
        text = call_tool(params["name"], params.get("arguments") or {})
        return {"result": {"content": [{"type": "text", "text": text}]}}
    return {"error": {"code": -32601, "message": f"There is no method {method}."}}


for line in sys.stdin:
    request = json.loads(line)
    if "id" in request:
        reply = reply_to(request["method"], request.get("params"))
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
