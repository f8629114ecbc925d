import configparser
from http.server import BaseHTTPRequestHandler, HTTPServer

settings = configparser.ConfigParser()
settings.read("/app/status.ini")


class Status(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(settings.get("server", "message").encode())


HTTPServer(("127.0.0.1", settings.getint("server", "port")), Status).serve_forever()
