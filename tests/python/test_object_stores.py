"""Lakes on a real S3 server."""

import contextlib
import io
import itertools
import subprocess
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from conftest import BINARY, ROOT, TARGET, require
from s3 import SECRET, Proxy, free_ports, seaweedfs

DEMO = ROOT / "testdata" / "demo"


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    with seaweedfs(require("weed", TARGET / "s3" / "bin"), tmp_path_factory.mktemp("s3")) as started:
        yield started


class Store:
    def __init__(self, client, proxy):
        self.client, self.proxy, self.bucket = client, proxy, uuid.uuid4().hex
        self.url = f"s3://{self.bucket}"
        client.create_bucket(Bucket=self.bucket)

    def put(self, key, content, bucket=None):
        self.client.put_object(Bucket=bucket or self.bucket, Key=key, Body=content)

    def put_demo(self, bucket=None):
        for path in DEMO.rglob("*.*"):
            self.put(str(path.relative_to(DEMO)), path.read_bytes(), bucket)

    def run(self, *arguments, **changes):
        return run(arguments, self.proxy.environment() | changes)

    def fetched(self):
        return [(path, size) for method, path, size in self.proxy.requests if method == "GET" and "?" not in path]


@pytest.fixture
def store(server):
    client, port = server
    with Proxy(port) as proxy:
        yield Store(client, proxy)
        proxy.shutdown()
    for page in client.get_paginator("list_objects_v2").paginate(Bucket="public"):
        for entry in page.get("Contents", []):
            client.delete_object(Bucket="public", Key=entry["Key"])


def run(arguments, environment):
    """The process gets no variables but these, and a home directory without credentials."""
    environment = {"HOME": str(DEMO)} | {name: value for name, value in environment.items() if value is not None}
    return subprocess.run([BINARY, *map(str, arguments)], env=environment, capture_output=True, text=True, check=False)


def table(rows, column="weight", factor=1):
    return pa.table({"id": np.arange(rows), column: np.random.default_rng(0).integers(0, 2**50, rows) * factor})


def encoded(content, kind):
    buffer = io.BytesIO()
    (pq.write_table if kind == "parquet" else pyarrow.csv.write_csv)(content, buffer)
    return buffer.getvalue()


def local_demo():
    return run(["diff", DEMO / "old", DEMO / "new"], {}).stdout


def test_a_diff_lists_each_lake_once_and_fetches_each_small_file_once(store):
    store.put_demo()
    assert store.run("diff", f"{store.url}/old", f"{store.url}/new/").stdout == local_demo()
    assert sorted(size for _, size in store.fetched()) == sorted(path.stat().st_size for path in DEMO.rglob("*.*"))
    assert len(store.proxy.requests) == len(store.fetched()) + 2


def test_a_large_file_is_fetched_about_once_and_an_identical_one_hardly_at_all(store):
    old, new = (encoded(table(700_000, name), "parquet") for name in ("weight", "mass"))
    for key, content in {"old/a": old, "new/a": new, "old/same": old, "new/same": old}.items():
        store.put(f"{key}.parquet", content)
    assert "weight → mass" in store.run("diff", f"{store.url}/old", f"{store.url}/new").stdout
    fetched = {name: sum(size for path, size in store.fetched() if name in path) for name in ("/a.", "/same.")}
    assert 0.9 < fetched["/a."] / (len(old) + len(new)) < 1.15
    assert fetched["/same."] < len(old) / 10
    assert len(store.proxy.requests) <= 8


def test_a_listing_has_more_than_one_page(store):
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda n: store.put(f"t/day={n % 3}/part-{n}.csv", f"n\n{n}\n"), range(1100)))
    query = f"SELECT count(*) c, sum(n) s, max(day) d FROM '{store.url}/t'"
    assert store.run("sql", "--format", "csv", "-c", query).stdout == "c,s,d\n1100,604450,2\n"


def test_odd_keys_and_folder_markers(store):
    store.put("a lake/t.parquet/", b"")
    store.put("a lake/t.parquet/city=K%C3%B6ln #1/part-0.parquet", encoded(table(2), "parquet"))
    done = store.run("sql", "--lake", f"{store.url}/a lake", "--format", "csv", "-c", "SELECT DISTINCT city FROM t")
    assert done.stdout == "city\nKöln #1\n", done.stderr


def test_two_buckets_with_the_same_key_are_told_apart(store):
    store.put("t.parquet", encoded(table(100, "aaaa"), "parquet"))
    store.put("t.parquet", encoded(table(100, "bbbb"), "parquet"), "public")
    assert "aaaa → bbbb" in store.run("diff", f"{store.url}/t.parquet", "s3://public/t.parquet").stdout


@pytest.mark.parametrize("rejection", [
    (301, [("x-amz-bucket-region", "eu-west-1")], b""),
    (400, [], b"<Error><Code>AuthorizationHeaderMalformed</Code><Region>eu-west-1</Region></Error>"),
])
def test_buckets_in_two_regions_are_compared_and_written(store, rejection):
    """The proxy rejects the wrong region, and the server verifies the signature for the right one."""
    store.put("t.parquet", encoded(table(100, "aaaa"), "parquet"), "public")
    store.put("t.parquet", encoded(table(100, "bbbb"), "parquet"))
    store.proxy.reject = lambda path, headers: (store.bucket in path) != ("/eu-west-1/" in headers["Authorization"]) and rejection
    assert "aaaa → bbbb" in store.run("diff", "s3://public", store.url).stdout
    assert len(store.proxy.requests) == 5
    assert store.run("sql", "-c", f"COPY (SELECT 7 AS n) TO '{store.url}/a b.csv'").stderr == ""
    assert store.client.list_objects_v2(Bucket=store.bucket, Prefix="a")["Contents"][0]["Size"] == len("n\n7\n")


def test_copy_writes_to_the_store(store):
    script = f"COPY (SELECT 7 AS n) TO '{store.url}/t.csv'; SELECT * FROM '{store.url}/t.csv'"
    assert store.run("sql", "--format", "csv", "-c", script).stdout == "n\n7\n"


@pytest.mark.parametrize("kind", ["parquet", "csv"])
@pytest.mark.parametrize("fate", ["changed", "vanished"])
@pytest.mark.parametrize("request_number", [1, 2])
def test_a_file_that_does_not_stay_is_an_error(store, kind, fate, request_number):
    for side in ("old", "new"):
        store.put(f"{side}/t.{kind}", encoded(table(400_000, side), kind))
    seen, lock = [], threading.Lock()

    def interfere(path):
        with lock:
            seen.extend([path] if "new/t." in path else [])
            if "new/t." in path and len(seen) == request_number and fate == "changed":
                store.put(f"new/t.{kind}", encoded(table(400_000, "wen"), kind))
            elif "new/t." in path and len(seen) == request_number:
                store.client.delete_object(Bucket=store.bucket, Key=f"new/t.{kind}")

    store.proxy.before = interfere
    done = store.run("diff", f"{store.url}/old", f"{store.url}/new")
    assert (done.returncode, done.stdout) == (2, "")
    assert done.stderr == f"error: {store.url}/new/t.{kind}: the file {fate} while it was being read\n"


def test_refusals_name_the_lake_and_keep_secrets(store):
    store.put_demo()
    cases = [
        (f"{store.url}/old", {"AWS_SECRET_ACCESS_KEY": "wrong-" + SECRET}, "SignatureDoesNotMatch"),
        (f"{store.url}/old", {"AWS_ACCESS_KEY_ID": "nobody"}, "InvalidAccessKeyId"),
        (f"{store.url}/olden", {}, "no such file or folder"),
        (f"{store.url}/old", {"AWS_ENDPOINT": f"http://127.0.0.1:{free_ports(1)[0]}"}, "refused"),
    ]
    for lake, changes, cause in cases:
        done = store.run("profile", lake, **changes)
        assert done.returncode == 2
        assert done.stderr.startswith(f"error: {lake}: ") and cause in done.stderr and SECRET not in done.stderr
    in_url = store.run("profile", f"s3://key:{SECRET}@{store.bucket}/old").stderr
    assert "belong in the environment" in in_url and SECRET not in in_url


def test_no_metadata_address_is_asked_unless_allowed(store):
    """The proxy stands in for each cloud's metadata address, and for its store."""
    here = f"127.0.0.1:{store.proxy.server_port}"
    environment = {
        "AWS_ENDPOINT": f"http://{here}", "AWS_REGION": "us-east-1", "AWS_METADATA_ENDPOINT": f"http://{here}",
        "GOOGLE_BASE_URL": f"http://{here}", "GCE_METADATA_HOST": here, "GCE_METADATA_IP": here,
        "AZURE_STORAGE_ACCOUNT_NAME": "a", "AZURE_ENDPOINT": f"http://{here}", "IDENTITY_ENDPOINT": f"http://{here}",
    }
    for scheme in ("s3", "gs", "az"):
        assert "no credentials" in run(["profile", f"{scheme}://bucket/lake"], environment).stderr
    assert store.proxy.requests == []
    run(["profile", "s3://bucket/lake"], environment | {"LAKEDIFF_INSTANCE_CREDENTIALS": "true"})
    assert store.proxy.requests[0][1] == "/latest/api/token"


def test_public_data_through_the_s3_and_google_clients(store):
    """Google's XML interface lists and serves objects as S3 does."""
    store.put_demo("public")
    endpoint = store.proxy.environment()["AWS_ENDPOINT"]
    unsigned = {"AWS_ENDPOINT": endpoint, "AWS_REGION": "us-east-1", "AWS_SKIP_SIGNATURE": "true",
                "GOOGLE_BASE_URL": endpoint, "GOOGLE_SKIP_SIGNATURE": "true", "GOOGLE_ALLOW_HTTP": "true"}
    done = run(["diff", "s3://public/old", "gs://public/new"], unsigned)
    assert done.stdout == local_demo(), done.stderr


@contextlib.contextmanager
def node(log, environment, *arguments):
    with open(log, "w") as file, subprocess.Popen([BINARY, *arguments], env=environment, stderr=file) as process:
        try:
            yield
        finally:
            process.terminate()


def test_on_a_cluster_the_executors_fetch_with_their_own_keys(store, server, tmp_path):
    store.put_demo()
    [port] = free_ports(1)
    address, logs = f"127.0.0.1:{port}", [tmp_path / name for name in ("scheduler", "first", "second")]
    with contextlib.ExitStack() as stack:
        theirs = stack.enter_context(Proxy(server[1]))
        stack.enter_context(node(logs[0], {}, "scheduler", "--port", str(port)))
        for log in logs[1:]:
            stack.enter_context(node(log, theirs.environment(), "executor", "--scheduler", address, "--cores", "1"))
        while "executors: 2" not in logs[0].read_text():
            assert "error" not in logs[1].read_text() + logs[2].read_text()
        done = store.run("diff", f"{store.url}/old", f"{store.url}/new", "--cluster", address)
        theirs.shutdown()
    assert done.stdout == local_demo(), done.stderr
    assert store.fetched() == [] and len(theirs.requests) >= 8
    assert all(SECRET not in log.read_text() for log in logs)


def test_versions_live_in_a_store_and_commits_at_once_both_land(store, tmp_path):
    store.put_demo()
    lake = f"{store.url}/old"
    with ThreadPoolExecutor() as pool:
        assert [done.returncode for done in pool.map(lambda n: store.run("commit", lake, "-m", n), "abc")] == [0] * 3
    assert store.run("log", lake, "--format", "csv").stdout.count("\n") == 4
    assert "No schema changes in 4 tables." in store.run("diff", f"{lake}@3", lake).stdout
    store.proxy.requests.clear()
    assert "no table changed" in store.run("commit", lake, "-m", "same").stdout
    assert all("/.lakediff/" in path for path, _ in store.fetched())

    assert store.run("checkout", f"{lake}@2", tmp_path / "out").returncode == 0
    assert (tmp_path / "out/cafes.csv").read_bytes() == (DEMO / "old/cafes.csv").read_bytes()
    (tmp_path / "out/cafes.csv").unlink()
    assert '"parents":[2]' in store.run("commit", tmp_path / "out", "-m", "less", "--format", "json").stdout
    assert "drop    table cafes" in store.run("history", f"{lake}@5").stdout
    assert "all intact" in store.run("verify", lake).stdout


def test_a_commit_that_is_killed_at_any_write_is_whole_or_absent(store, tmp_path):
    (tmp_path / "t.csv").write_text("id\n1\n")
    pq.write_table(pa.table({"id": [1]}), tmp_path / "u.parquet")

    def survives(nth):
        options, writes = ["--store", f"{store.url}/{nth}"], itertools.count()

        def kill(path):
            is_write = "?" not in path and ("/data/" in path or "/manifests/" in path or path.endswith("/versions/1"))
            if is_write and next(writes) == nth:
                commit.kill()

        store.proxy.before = kill
        commit = subprocess.Popen([BINARY, "commit", tmp_path, "-m", "x", *options], env=store.proxy.environment())
        commit.wait()
        store.proxy.before = lambda path: None
        done = store.run("verify", tmp_path, *options)
        assert "all intact" in done.stdout or "has no versions" in done.stderr
        return done.returncode == 0

    outcomes = [survives(nth) for nth in range(7)]
    assert outcomes[:4] == [False] * 4 and outcomes[-1]


def test_a_lake_that_changes_during_a_commit_is_an_error(store, tmp_path):
    (tmp_path / "t.csv").write_text("id\n1\n")
    store.proxy.before = lambda path: "/data/" in path and (tmp_path / "late.csv").write_text("id\n2\n")
    done = store.run("commit", tmp_path, "-m", "x", "--store", store.url)
    assert done.returncode == 2 and "late.csv: changed during the commit" in done.stderr
    assert "has no versions" in store.run("log", tmp_path, "--store", store.url).stderr
