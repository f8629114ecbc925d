"""Plays the model in a bare container, from a thread. The agent's code follows this in the same process."""

import json
import os
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer


class InstantModel(BaseHTTPRequestHandler):
    """Calls the tool, and then answers with its result."""

    def do_POST(self) -> None:
        """Reply to one Chat Completions request."""
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        newest = request["messages"][-1]
        message = {"role": "assistant"}
        if newest["role"] == "tool":
            message["content"] = newest["content"]
        else:
            function = {"name": "unpaid_total", "arguments": json.dumps({"customer": "Corvid"})}
            message["tool_calls"] = [{"id": "1", "type": "function", "function": function}]
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [{"message": message}]}).encode())


model_server = HTTPServer(("127.0.0.1", 0), InstantModel)
threading.Thread(target=model_server.serve_forever, daemon=True).start()
os.environ["OPENAI_BASE_URL"] = f"http://127.0.0.1:{model_server.server_port}/v1"
os.environ["OPENAI_API_KEY"] = "none"
os.environ["CONCH_MODEL"] = "instant"
