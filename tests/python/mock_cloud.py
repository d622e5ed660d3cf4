"""A mock of S3, Google Cloud Storage, Azure Blob Storage and their token services on 127.0.0.1."""

import contextlib
import hashlib
import re
import subprocess
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit
from xml.sax.saxutils import escape

from conftest import BINARY

MODIFIED = "Fri, 01 Jan 2027 00:00:00 GMT"


@dataclass
class Request:
    method: str
    host: str
    path: str
    query: dict
    headers: dict
    body: bytes

    def get_parameters(self):
        return self.query | dict(parse_qsl(self.body.decode()))

    def get_signing_scope(self):
        """Returns the key id and the region of an AWS signature."""
        return re.search(r"Credential=([^/]+)/\d+/([^/]+)/", self.headers["authorization"]).groups()


@dataclass
class Response:
    status: int = 200
    body: bytes | str = b""
    headers: dict = field(default_factory=dict)


def create_error(status, code, message="", **headers):
    return Response(status, f"<Error><Code>{code}</Code><Message>{message}</Message></Error>", headers)


class MockCloud(ThreadingHTTPServer):
    """Serves `objects`, whose keys are `BUCKET/KEY`. A function in `routes` answers the requests for its path, and
    `intercept` may answer any request. As an HTTP proxy, it takes the bucket from a host name `BUCKET.s3.…`."""

    def __init__(self, home):
        super().__init__(("127.0.0.1", 0), Handler)
        self.home, self.url = home, f"http://127.0.0.1:{self.server_port}"
        self.objects, self.routes, self.requests = {}, {}, []
        self.intercept = lambda request: None
        self.compute_etag = lambda content: hashlib.md5(content).hexdigest()
        self.read_body = lambda stream, size: stream.read(size)
        self.write_body = lambda stream, request, body: stream.write(body)
        self.supports_conditional_put = True
        self.aws = {"AWS_ENDPOINT": self.url, "AWS_REGION": "us-east-1", "AWS_ACCESS_KEY_ID": "env", "AWS_SECRET_ACCESS_KEY": "x"}
        self.azure = {"AZURE_ENDPOINT": self.url, "AZURE_STORAGE_ACCOUNT_NAME": "acme", "AZURE_STORAGE_ACCOUNT_KEY": "a2V5"}
        self.google = {"GOOGLE_BASE_URL": self.url, "GOOGLE_BEARER_TOKEN": "google-token"}

    def handle_error(self, request, client_address):
        """A client that has met an error closes its other connections."""

    def run(self, environment, *arguments):
        """Runs lakediff with no variables but these. Every proxy and metadata service is this server."""
        address = self.url.removeprefix("http://")
        defaults = {"HOME": str(self.home), "HTTP_PROXY": self.url, "HTTPS_PROXY": self.url, "NO_PROXY": "127.0.0.1",
                    "AWS_METADATA_ENDPOINT": self.url, "GCE_METADATA_HOST": address, "GCE_METADATA_IP": address,
                    "IDENTITY_ENDPOINT": self.url}
        command = [BINARY, *map(str, arguments)]
        return subprocess.run(command, env=defaults | environment, cwd=self.home, capture_output=True, text=True, check=False)

    def query(self, environment, sql):
        return self.run(environment, "sql", "--format", "csv", "-c", sql)

    def respond(self, request):
        self.requests.append(request)
        if response := self.intercept(request):
            return response
        if request.path in self.routes:
            return self.routes[request.path](request)
        name = request.host.split(".s3.")[0] + request.path if ".s3." in request.host else request.path[1:]
        if "list-type" in request.query or request.query.get("comp") == "list":
            return self.list_objects(name.rstrip("/"), request)
        if request.method == "PUT":
            is_create = "if-none-match" in request.headers or "x-goog-if-generation-match" in request.headers
            if is_create and name in self.objects and self.supports_conditional_put:
                return create_error(412, "PreconditionFailed")
            self.objects[name] = request.body
            return Response(201 if "x-ms-version" in request.headers else 200, headers={"ETag": '"written"'})
        return self.get_object(name, request) if name in self.objects else create_error(404, "NoSuchKey")

    def get_object(self, name, request):
        content, headers = self.objects[name], {"Last-Modified": MODIFIED}
        if etag := self.compute_etag(content):
            headers["ETag"] = f'"{etag}"'
        if "range" not in request.headers:
            return Response(200, content, headers)
        first, last = map(int, re.findall(r"\d+", request.headers["range"]))
        return Response(206, content[first:last + 1], headers | {"Content-Range": f"bytes {first}-{last}/{len(content)}"})

    def list_objects(self, bucket, request):
        entries, is_azure = "", "comp" in request.query
        for name, content in sorted(self.objects.items()):
            if name.startswith(f"{bucket}/{request.query.get('prefix', '')}"):
                key, etag = escape(name.removeprefix(f"{bucket}/"), {"\r": "&#13;"}), self.compute_etag(content)
                if is_azure:
                    entries += (f"<Blob><Name>{key}</Name><Properties><Last-Modified>{MODIFIED}</Last-Modified>"
                                f"<Etag>{etag}</Etag><Content-Length>{len(content)}</Content-Length><Content-Type/>"
                                "</Properties></Blob>")
                else:
                    entries += (f"<Contents><Key>{key}</Key><LastModified>2027-01-01T00:00:00Z</LastModified>"
                                f"<Size>{len(content)}</Size>{f'<ETag>{etag}</ETag>' if etag else ''}</Contents>")
        root, entries = ("EnumerationResults", f"<Blobs>{entries}</Blobs>") if is_azure else ("ListBucketResult", entries)
        return Response(200, f"<{root}>{entries}</{root}>")


class Handler(BaseHTTPRequestHandler):
    def handle_request(self):
        url, headers = urlsplit(self.path), {name.lower(): value for name, value in self.headers.items()}
        body = self.server.read_body(self.rfile, int(headers.get("content-length", 0)))
        request = Request(self.command, headers["host"], unquote(url.path), dict(parse_qsl(url.query)), headers, body)
        response = self.server.respond(request)
        body = response.body.encode() if isinstance(response.body, str) else response.body
        self.send_response_only(response.status)
        for name, value in (response.headers | {"Content-Length": len(body)}).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.server.write_body(self.wfile, request, body)

    do_GET = do_HEAD = do_PUT = do_POST = handle_request


@contextlib.contextmanager
def start_mock_cloud(home):
    with MockCloud(home) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
