"""A reverse proxy that ends TLS, and serves the admin port under a path prefix."""

import ssl
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from harness.certificates import Identity
from harness.processes import LOOPBACK

PREFIX = "/tools/kafka"


@contextmanager
def tls_proxy(api, folder):
    """Gives the console's address."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        wbufsize = -1

        def forward(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if not self.path.startswith(f"{PREFIX}/"):
                return self.send_error(404)
            try:
                answer = api.send(self.command, self.path.removeprefix(PREFIX), body, self.headers)
            except OSError:
                return self.send_error(502)
            self.send_response_only(answer.status)
            for name, value in answer.headers.items():
                self.send_header(name, value)
            self.end_headers()
            return self.wfile.write(answer.body)

        do_GET = do_POST = do_PATCH = do_DELETE = forward  # noqa: N815

        def log_message(self, *_):
            pass

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(Identity(folder, "CN=root").issue("CN=proxy").pem_file())
    with ThreadingHTTPServer((LOOPBACK, 0), Handler) as server:
        server.handle_error = lambda *_: None  # a browser drops connections as it likes
        server.socket = context.wrap_socket(server.socket, True, do_handshake_on_connect=False)
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"https://{LOOPBACK}:{server.server_port}{PREFIX}/"
        finally:
            server.shutdown()
