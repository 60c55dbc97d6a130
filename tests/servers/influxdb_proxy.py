"""Gives InfluxDB 1.6 the write route of InfluxDB 2, and passes every other request through.

Run as `python influxdb_proxy.py PORT UPSTREAM_PORT TLS_PORT`. As in InfluxDB 1.8, a token is read
as `user:password`, and a bucket as `database` or `database/retention-policy`. Organisations are
ignored, and errors keep their 1.x status and body. The TLS port is served if the working directory
has a `server.pem` and a `server.key`.
"""

import http.client
import ssl
import sys
import threading
from base64 import b64encode
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlencode, urlsplit

_PRECISIONS = {"ns": "n", "us": "u", "ms": "ms", "s": "s"}


def translate_path(path: str) -> str:
    parts = urlsplit(path)
    if parts.path != "/api/v2/write":
        return path
    query = dict(parse_qsl(parts.query))
    precision = _PRECISIONS[query.get("precision", "ns")]
    database, _, retention_policy = query.get("bucket", "").partition("/")
    return "/write?" + urlencode({"db": database, "rp": retention_policy, "precision": precision})


class ProxyServer(ThreadingHTTPServer):
    def __init__(self, port: int, upstream_port: int) -> None:
        super().__init__(("127.0.0.1", port), ProxyRequestHandler)
        self.upstream_port = upstream_port


class ProxyRequestHandler(BaseHTTPRequestHandler):
    server: ProxyServer
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def forward_request(self) -> None:
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        upstream = http.client.HTTPConnection("127.0.0.1", self.server.upstream_port)
        headers = dict(self.headers)
        if token := headers.get("Authorization", "").partition("Token ")[2]:
            headers["Authorization"] = f"Basic {b64encode(token.encode()).decode()}"
        try:
            upstream.request(self.command, translate_path(self.path), body, headers)
            response = upstream.getresponse()
            response_body = response.read()
        except (OSError, http.client.HTTPException):
            self.send_error(503)
            return
        finally:
            upstream.close()
        self.send_response_only(response.status)
        for name, value in response.getheaders():
            if name.lower() not in {"content-length", "transfer-encoding", "connection"}:
                self.send_header(name, value)
        self.send_header("Content-Length", str(len(response_body)))
        self.end_headers()
        self.wfile.write(response_body)

    do_GET = do_HEAD = do_POST = forward_request  # the names http.server looks for


if __name__ == "__main__":
    port, upstream_port, tls_port = map(int, sys.argv[1:])
    if Path("server.pem").exists():
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain("server.pem", "server.key")
        tls_server = ProxyServer(tls_port, upstream_port)
        tls_server.socket = context.wrap_socket(tls_server.socket, server_side=True)
        threading.Thread(target=tls_server.serve_forever).start()
    ProxyServer(port, upstream_port).serve_forever()
