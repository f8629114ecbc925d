import json
import re
from http.server import BaseHTTPRequestHandler, HTTPServer

STOCK = {"anchor": 3, "buoy": 14, "rope": 9, "sail": 10}


class Shop(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps(STOCK).encode())

    def do_POST(self):
        order = re.fullmatch(r"/order/(\w+)/(\d+)", self.path)
        if not order or order[1] not in STOCK:
            self.send_error(404, "Use /order/ITEM/COUNT")
            return
        STOCK[order[1]] += int(order[2])
        self.do_GET()


HTTPServer(("127.0.0.1", 8000), Shop).serve_forever()
