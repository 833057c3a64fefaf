"""A real server on 127.0.0.1, on a thread of the test's process."""

import contextlib
import io
import json
import select
import socket
import threading

import httpx2
import jsonschema
from PIL import Image
from prometheus_client.parser import text_string_to_metric_families
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from tests.serving.staged import PATIENCE, wait_for
from tubelet.serving.server.server import Server

TOKEN = "a-token-for-the-tests"


class Caller(httpx2.Client):
    def __init__(self, address):
        super().__init__(base_url=address, timeout=PATIENCE, trust_env=False, verify=False)

    def track(self, video, **options):
        return self.post("/v1/track", content=video.read_bytes(), params=options)

    def socket(self, query="", **options):
        address = f"ws://{self.base_url.netloc.decode()}/v1/stream?{query}"
        return connect(address, proxy=None, open_timeout=PATIENCE, max_queue=None, **options)

    def raw(self, text, body=b""):
        """A connection on which `text` has been sent. It has little room for an answer."""
        connection = socket.socket()
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        connection.settimeout(PATIENCE)
        connection.connect((self.base_url.host, self.base_url.port))
        connection.sendall(text.replace("\n", "\r\n").encode() + body)
        return connection

    def begin_upload(self, length, body=b""):
        return self.raw(f"POST /v1/track HTTP/1.1\nHost: localhost\nContent-Length: {length}\n\n", body)

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.get("/metrics").text)
        samples = (sample for family in families for sample in family.samples if sample.name == name)
        return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())

    def stop(self):
        self.server.should_exit = True
        self.thread.join(PATIENCE)

    def wait_for_metric(self, name, **labels):
        wait_for(lambda: self.metric(name, **labels))

    def wait_for_streams(self, count):
        wait_for(lambda: self.metric("tubelet_streams") == count)


@contextlib.contextmanager
def running(settings, open_engine):
    server = Server(settings, open_engine)
    thread = threading.Thread(target=server.serve_until_stopped, daemon=True)
    thread.start()
    try:
        with Caller(server.address) as caller:
            caller.server, caller.thread = server, thread
            yield caller
    finally:
        server.should_exit = True
        thread.join(PATIENCE)
    assert not thread.is_alive()


def encode(image, format="PNG"):
    file = io.BytesIO()
    Image.fromarray(image).save(file, format)
    return file.getvalue()


def until_closed(socket):
    """A WebSocket's remaining messages, and the code that it closed with."""
    messages = []
    try:
        while True:
            messages.append(json.loads(socket.recv(PATIENCE)))
    except ConnectionClosed:
        return messages, socket.close_code


def was_called(listener):
    return bool(select.select([listener], [], [], 0)[0])


def described(server, path, text):
    """The lines of an answer, each of which the API's description must describe to its last field."""
    description = server.get("/openapi.json").json()
    (operation,) = description["paths"][path].values()
    schema = operation["responses"]["200"]["content"]["application/x-ndjson"]["schema"]
    for model in description["components"]["schemas"].values():
        model["additionalProperties"] = False
    validator = jsonschema.Draft202012Validator({**schema, "components": description["components"]})
    for record in (lines := records(text)):
        validator.validate(record)
    return lines


def records(text):
    return [json.loads(line) for line in text.splitlines()]
