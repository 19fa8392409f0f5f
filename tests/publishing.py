"""A web server on loopback that misbehaves on demand. It also answers as the Hub does."""

import hashlib
import json
import re
import threading
from collections import Counter
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit


class Server(ThreadingHTTPServer):
    """The Hub's `OWNER/NAME` at a revision is the folder `OWNER/NAME/REVISION`."""

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), Handler)
        self.folder, self.url = Path(folder), f"http://127.0.0.1:{self.server_port}"
        self.faults, self.requests = [None], Counter()
        """For the requests of each file in turn, over and over: a status, "cut", "short" or
        None."""
        self.takes_ranges, self.authorization, self.sent, self.met = True, None, 0, set()

    def handle_error(self, request, client_address):
        """A client may hang up."""


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def answer(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in ({"Content_Length": len(body)} | headers).items():
            if value is not None:
                self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def do_GET(self):
        server, path = self.server, unquote(urlsplit(self.path).path)
        if server.authorization not in (None, self.headers["Authorization"]):
            return self.answer(403)
        if found := re.fullmatch(
            r"/api/datasets/([^/]+/[^/]+)(?:/(?:revision|tree)/([^/]+)/?(.*))?", path
        ):
            return self.list(server.folder / found[1] / (found[2] or "main"), found[3], path)
        server.requests[self.command, path] += 1
        fault = server.faults[(server.requests[self.command, path] - 1) % len(server.faults)]
        server.met.add(fault)
        if isinstance(fault, int):
            return self.answer(fault, Retry_After=0)
        file = server.folder / re.sub(r"^datasets/(.+?)/resolve/", r"\1/", path[1:])
        if not file.is_file():
            return self.answer(404)
        data, status = file.read_bytes(), 200
        headers = {"ETag": hashlib.md5(data).hexdigest()}
        if server.takes_ranges and (asked := self.headers["Range"]):
            first, last = map(int, re.findall(r"\d+", asked))
            headers["Content_Range"] = f"bytes {first}-{min(last, len(data) - 1)}/{len(data)}"
            data, status = data[first : last + 1], 206
        if self.command == "GET":
            if fault:
                headers["Content_Length"] = len(data) if fault == "cut" else None
                data = data[: len(data) // 2]
            server.sent += len(data) * (".paths" not in path)
        return self.answer(status, data, **headers)

    do_HEAD = do_GET

    def list(self, root, inside, path):
        if not (root / (inside or "")).is_dir():
            code = "EntryNotFound" if root.is_dir() else "RevisionNotFound"
            return self.answer(404, X_Error_Code=code if root.parent.is_dir() else "RepoNotFound")
        if "/tree/" not in path:
            return self.answer(200, json.dumps({"id": "a/b", "sha": "0" * 40}).encode())
        entries = [
            {
                "type": "file" if each.is_file() else "directory",
                "path": str(each.relative_to(root)),
                "size": each.stat().st_size,
                "oid": hashlib.sha1(each.read_bytes() if each.is_file() else b"").hexdigest(),
            }
            for each in (root / inside).glob(
                "**/*" if "recursive=true" in self.path.lower() else "*"
            )
        ]
        return self.answer(200, json.dumps(entries).encode())


@contextmanager
def serving(folder, monkeypatch):
    from huggingface_hub import constants

    Path(folder).mkdir(exist_ok=True)
    with Server(folder) as server:
        for name in ("NO_PROXY", "no_proxy"):
            monkeypatch.setenv(name, "127.0.0.1")
        monkeypatch.setattr("crawlsift.storage.published.retrying.FIRST_PAUSE", 0.0001)
        monkeypatch.setattr(constants, "ENDPOINT", server.url)
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        template = f"{server.url}/{{repo_id}}/resolve/{{revision}}/{{filename}}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
