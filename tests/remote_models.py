"""Stand-ins for a team's embedding model and cross-encoder, which OpenSearch's ML plugin calls on loopback."""

import contextlib
import json
import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from support import eventually

_REQUESTS = {
    "embedding": '{"texts": ${parameters.input}}',
    "rerank": '{"query": "${parameters.query}", "texts": ${parameters.documents}}',
}


def embedding(text):
    """Any two texts are some way apart, whatever they mean."""
    return [zlib.crc32(f"{axis} {text}".encode()) % 9973 / 9973 for axis in range(4)]


def relevance(query, text):
    return round(embedding(f"{query} {text}")[0], 6)  # The ML plugin fails on a longer number.


@contextlib.contextmanager
def remote_models(cluster):
    """Gives the ids of the two models, as `embedding` and `rerank`, and the `calls` that they have had."""
    calls = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            calls.append(asked)
            if "query" in asked:
                texts = enumerate(asked["texts"])
                answer = [{"index": index, "relevance_score": relevance(asked["query"], text)} for index, text in texts]
            else:
                answer = [embedding(text) for text in asked["texts"]]
            written = json.dumps(answer).encode()
            self.send_response(200)
            self.send_header("Content-Length", str(len(written)))
            self.end_headers()
            self.wfile.write(written)

        def log_message(self, *_):
            pass

    # The plugin makes this key by itself, and hangs if a model is registered first.
    eventually(lambda: cluster.find(".plugins-ml-config", "_doc", "master_key"))
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            url = f"http://127.0.0.1:{server.server_port}/"
            yield SimpleNamespace(calls=calls, **{task: _deployed(cluster, task, url) for task in _REQUESTS})
        finally:
            server.shutdown()


def _deployed(cluster, task, url):
    action = {
        "action_type": "predict",
        "method": "POST",
        "url": url,
        "request_body": _REQUESTS[task],
        "pre_process_function": f"connector.pre_process.default.{task}",
        "post_process_function": f"connector.post_process.default.{task}",
    }
    connector = {"name": task, "version": 1, "protocol": "http", "credential": {"key": "none"}, "actions": [action]}
    model = {"name": task, "function_name": "remote", "connector": connector}
    return cluster.request("POST", "_plugins", "_ml", "models", "_register", body=model)["model_id"]
