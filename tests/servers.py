"""Servers on loopback: any handler, and as much of Google Cloud Storage's JSON API as gcsfs asks of it."""

import contextlib
import email
import itertools
import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit


class Handler(BaseHTTPRequestHandler):
    def reply(self, body=b"", status=200, **headers):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in ({"Content_Length": len(body), "Content_Type": "application/json"} | headers).items():
            self.send_header(name.replace("_", "-"), str(value))
        with contextlib.suppress(ConnectionError):  # gcsfs asks two questions at once, and hangs up on one.
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serving(handler, **state):
    with type("Server", (ThreadingHTTPServer,), {"request_queue_size": 2048})(("127.0.0.1", 0), handler) as server:
        vars(server).update(state, address=f"127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


class Storage(Handler):
    """One bucket, `gs://bucket`. Its server needs `objects`, a dict, and `strange`, a list for all other requests."""

    generations = itertools.count(1)

    def about(self, name, stored=None):
        data, generation = stored or self.server.objects[name]
        times = dict.fromkeys(("timeCreated", "updated"), "2020-01-01T00:00:00.000Z")
        return {
            "kind": "storage#object",
            "bucket": "bucket",
            "name": name,
            "size": len(data),
            "generation": str(generation),
        } | times

    def store(self, name, data):
        self.server.objects[name] = stored = data, next(self.generations)
        self.reply(self.about(name, stored))

    def list_objects(self, prefix, delimiter):
        items, folders = [], set()
        for name, stored in sorted(self.server.objects.copy().items()):
            if name.startswith(prefix):
                head, cut, _ = name[len(prefix) :].partition(delimiter or "\0")
                folders.add(prefix + head + cut) if cut else items.append(self.about(name, stored))
        self.reply({"kind": "storage#objects", "items": items, "prefixes": sorted(folders)})

    def do_GET(self):
        url, objects = urlsplit(self.path), self.server.objects
        query, body = dict(parse_qsl(url.query)), self.rfile.read(int(self.headers.get("Content-Length", 0)))
        route = re.fullmatch(r"(/upload|/download)?/storage/v1/b/bucket(/o)?/?(.*)", url.path)
        if self.headers.get("Authorization") or not (route or url.path.startswith("/storage")):
            self.server.strange.append(self.path)
        name = unquote(route[3]) if route else None
        if route and route[1] == "/upload":
            self.upload(query, body)
        elif route and not name:
            self.list_objects(query.get("prefix", ""), query.get("delimiter")) if route[2] else self.reply(
                {"name": "bucket"}
            )
        elif route and "/rewriteTo/b/bucket/o/" in name:
            source, target = name.split("/rewriteTo/b/bucket/o/")
            objects[target] = objects[source][0], next(self.generations)
            self.reply({"done": True, "resource": self.about(target)})
        elif name not in objects:
            self.reply({"error": {"code": 404, "message": "Not Found"}}, 404)
        elif self.command == "DELETE":
            del objects[name]
            self.reply(status=204)
        elif query.get("alt") == "media":
            start, end = re.findall(r"(\d*)-(\d*)", self.headers.get("Range", "-"))[0]
            self.reply(objects[name][0][int(start or 0) : int(end) + 1 if end else None])
        else:
            self.reply(self.about(name))

    do_POST = do_PUT = do_DELETE = do_GET

    def upload(self, query, body):
        if query.get("uploadType") == "multipart":
            boundary = email.message_from_string(f"Content-Type: {self.headers['Content-Type']}").get_boundary()
            head, data = (part.split(b"\n\n", 1)[1][:-1] for part in body.split(f"--{boundary}".encode())[1:3])
            self.store(json.loads(head)["name"], data)
        elif "upload_id" in query:  # Files here are small enough to come in one piece.
            self.store(bytes.fromhex(query["upload_id"]).decode(), body)
        else:
            name = json.loads(body)["name"].encode().hex()
            self.reply(Location=f"http://{self.server.address}/upload/storage/v1/b/bucket/o?upload_id={name}")
