"""A loopback proxy in front of a real node, which adds TLS, or answers some requests itself."""

import contextlib
import http.client
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextlib.contextmanager
def proxy(node, intercept=lambda request: None, tls=None):
    """`intercept` gets each request, with its `body`, and may answer in the node's place.

    An answer is a status, bytes, and optionally headers. With no status, the connection is dropped.
    """

    class Handler(BaseHTTPRequestHandler):
        def answer(self):
            self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, content, *more = intercept(self) or self.forward()
            if status is None:
                return
            self.send_response(status)
            for header in dict(*more).items():
                self.send_header(*header)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

        def handle(self):
            with contextlib.suppress(ConnectionError, ssl.SSLError):  # Some tests have the client hang up.
                super().handle()

        def forward(self):
            with contextlib.closing(http.client.HTTPConnection("127.0.0.1", node.port)) as upstream:
                headers = {name: value for name, value in self.headers.items() if name.lower() != "transfer-encoding"}
                upstream.request(self.command, self.path, self.body, headers)
                response = upstream.getresponse()
                product = {name: value for name, value in response.getheaders() if name.lower() == "x-elastic-product"}
                return response.status, response.read(), product

        def log_message(self, *_):
            pass

        do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = answer

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
