"""A real S3 server on 127.0.0.1, and a proxy in front of it that notes each request."""

import contextlib
import http.client
import json
import socket
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import boto3
import botocore.config
import botocore.exceptions

KEY, SECRET, REGION = "test-key", "test-secret-0123456789", "us-east-1"


def free_ports(count):
    with contextlib.ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [listener.getsockname()[1] for listener in sockets]


@contextlib.contextmanager
def seaweedfs(weed, folder):
    """Gives a client and the port. Anyone may read the bucket `public`."""
    identities = [
        {"name": "test", "credentials": [{"accessKey": KEY, "secretKey": SECRET}], "actions": ["Admin"]},
        {"name": "anonymous", "actions": ["Read:public", "List:public"]},
    ]
    (folder / "s3.json").write_text(json.dumps({"identities": identities}))
    names = [f"{part}.port{kind}" for part in ("s3", "master", "volume", "filer") for kind in ("", ".grpc")]
    ports = free_ports(len(names))
    # Each bucket takes seven volumes, and each test a bucket.
    options = dict(zip(names, ports, strict=True)) | {
        "dir": folder, "ip": "127.0.0.1", "ip.bind": "127.0.0.1", "s3": "true", "s3.config": folder / "s3.json",
        "s3.port.iceberg": 0, "master.telemetry": "false", "master.volumeSizeLimitMB": 1024, "volume.max": 1000,
    }
    command = [weed, "server", *(f"-{name}={value}" for name, value in options.items())]
    client = boto3.client(
        "s3", endpoint_url=f"http://127.0.0.1:{ports[0]}", aws_access_key_id=KEY, aws_secret_access_key=SECRET,
        region_name=REGION, config=botocore.config.Config(retries={"total_max_attempts": 1}, proxies={}))
    with open(folder / "log", "w") as log, subprocess.Popen(command, cwd=folder, stdout=log, stderr=log) as server:
        try:
            for _ in range(600):
                with contextlib.suppress(botocore.exceptions.BotoCoreError, botocore.exceptions.ClientError):
                    client.create_bucket(Bucket="public")
                    break
                time.sleep(0.1)
            yield client, ports[0]
        finally:
            server.kill()


class Proxy(ThreadingHTTPServer):
    """`requests` has the method, path and response size of each. `before` is called with each path.
    `reject` is called with each path and its headers, and may return the status, headers and body of a response."""

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), Forwarder)
        self.target, self.requests, self.before = port, [], lambda path: None
        self.reject = lambda path, headers: None
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def environment(self):
        return {"AWS_ENDPOINT": f"http://127.0.0.1:{self.server_port}", "AWS_REGION": REGION,
                "AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": SECRET}

    def handle_error(self, request, client_address):
        """A client that has met an error hangs up on its other requests."""


class Forwarder(BaseHTTPRequestHandler):
    def forward(self):
        self.server.before(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, headers, content = self.server.reject(self.path, self.headers) or self.send_to_store(body)
        self.server.requests.append((self.command, self.path, len(content)))
        self.send_response_only(status)
        for name, value in headers:
            if name.lower() not in ("transfer-encoding", "connection"):
                self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def send_to_store(self, body):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.server.target)) as store:
            store.request(self.command, self.path, body, dict(self.headers))
            response = store.getresponse()
            return response.status, response.getheaders(), response.read()

    do_GET = do_HEAD = do_PUT = do_POST = forward
