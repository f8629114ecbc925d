"""`app-tool` as anyone would write it: the OpenAI SDK, the MCP client, and the same Ledger over stdio.

It talks to port 13131, which is Inspect's bridge. With the argument `alone`, a thread plays the model there.
"""

import asyncio
import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import mcp
import openai

PORT = 13131
INVOICES = {"Corvid": [{"invoice": "INV-101", "amount": "412.25"}, {"invoice": "INV-102", "amount": "300.50"}]}


class InstantModel(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        newest = json.loads(self.rfile.read(int(self.headers["content-length"])))["messages"][-1]
        function = {"name": "unpaid_invoices", "arguments": json.dumps({"customer": "Corvid"})}
        if newest["role"] == "tool":
            message = {"content": str(sum(float(one["amount"]) for one in json.loads(newest["content"])))}
        else:
            message = {"tool_calls": [{"id": "1", "type": "function", "function": function}]}
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [{"message": {"role": "assistant", **message}}]}).encode())


async def answer() -> str:
    Path("/tmp/data.json").write_text(json.dumps({"invoices": INVOICES}))
    files = {"FIXTURE_DATA": "/tmp/data.json", "FIXTURE_RECORDS": "/tmp/received.jsonl", "PYTHONPATH": "/app"}
    server = mcp.StdioServerParameters(command=sys.executable, args=["-m", "fixtures.ledger.invoices"], env=files)
    client = openai.AsyncOpenAI(base_url=f"http://127.0.0.1:{PORT}/v1", api_key="none")
    async with mcp.Client(server) as ledger:
        listed = (await ledger.list_tools()).tools
        functions = [
            {"name": one.name, "description": one.description, "parameters": one.input_schema} for one in listed
        ]
        tools = [{"type": "function", "function": function} for function in functions]
        messages = [{"role": "user", "content": "What do the unpaid invoices of Corvid add up to?"}]
        while True:
            completion = await client.chat.completions.create(model="inspect", messages=messages, tools=tools)
            if not (said := completion.choices[0].message).tool_calls:
                return said.content
            messages.append(said.model_dump(exclude_none=True))
            for call in said.tool_calls:
                result = await ledger.call_tool(call.function.name, json.loads(call.function.arguments))
                messages.append({"role": "tool", "tool_call_id": call.id, "content": result.content[0].text})


if "alone" in sys.argv:
    threading.Thread(target=HTTPServer(("127.0.0.1", PORT), InstantModel).serve_forever, daemon=True).start()
sys.exit(asyncio.run(answer()) != "712.75")
