"""A stand-in for an OpenAI-compatible server, on loopback."""

import json
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Event, Thread


def says(text):
    return 200, json.dumps({"choices": [{"message": {"role": "assistant", "content": text}}]})


@contextmanager
def chat_server(*replies):
    """Gives each status and body in turn. In place of a status, it may ``wait`` or ``hang up``."""
    waiting, ended = list(replies), Event()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            sent = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.requests.append({"path": self.path, "key": self.headers["Authorization"]} | sent)
            status, body = waiting.pop(0)
            if status == "wait":
                ended.wait()
            elif status != "hang up":
                self.send_response_only(status)
                self.send_header("Location", f"{server.url}/elsewhere")
                self.end_headers()
                self.wfile.write(body.encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url, server.requests = f"http://127.0.0.1:{server.server_port}/v1", []
        (thread := Thread(target=server.serve_forever, args=[0.01])).start()
        try:
            yield server
        finally:
            ended.set()
            server.shutdown()
            thread.join()
