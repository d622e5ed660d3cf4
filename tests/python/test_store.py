"""A store as other readers see it, and migrations and checkouts that the operating system interrupts."""

import itertools
import shutil
import signal
import subprocess

import duckdb
import lakediff
import polars as pl
import pytest
from conftest import BINARY, ROOT, TARGET, require
from s3 import KEY, REGION, SECRET, seaweedfs

RENAME_CALLS = ["renameat", "renameat2"]


def run_command(*arguments):
    return subprocess.run([BINARY, *arguments], capture_output=True, text=True, check=False)


def run_with_fault(trace_path, call, fault, call_number, *arguments):
    """Runs lakediff with `fault` injected into a thread's `call_number`-th `call`, and returns its exit status."""
    options = ["-f", "-o", trace_path, f"--trace={call}", f"--inject={call}:{fault}:when={call_number}"]
    return subprocess.run(
        [require("strace"), *options, BINARY, *arguments], capture_output=True, timeout=60, check=False
    ).returncode


def read_visible_files(directory):
    paths = (path.relative_to(directory) for path in directory.rglob("*") if path.is_file())
    return {str(path): (directory / path).read_text() for path in paths if not any(part.startswith(".") for part in path.parts)}


@pytest.mark.parametrize(("extension", "scan"), [("parquet", pl.scan_parquet), ("csv", pl.scan_csv), ("json", pl.scan_ndjson)])
def test_recursive_glob_matches_no_file_of_store_or_checkout(tmp_path, extension, scan):
    lake = tmp_path / "lake"
    for day in (1, 2):
        (lake / f"day={day}").mkdir(parents=True)
        duckdb.sql(f"COPY (FROM range(100) t(id)) TO '{lake}/day={day}/part-0.{extension}'")
        assert run_command("watch", lake, "--once").returncode == 0
    assert run_command("history", lake).returncode == 0
    lakediff.checkout(f"{lake}@2", tmp_path / "out")
    for pattern in (f"{lake}/**/*.{extension}", f"{tmp_path}/out/**/*.{extension}"):
        assert duckdb.sql(f"SELECT count(*), sum(id), sum(day) FROM '{pattern}'").fetchall() == [(200, 9900, 300)]
        assert scan(pattern).collect()["id"].to_list() == [*range(100)] * 2


def test_migration_killed_at_any_rename_leaves_store_whole(tmp_path):
    def read_store(lake):
        rows = [lakediff.read_table(f"{lake}@{version}/roasts").to_arrow() for version in (1, 2, 3)]
        return list(lakediff.verify(lake)), rows, len(lakediff.read_table(f"{lake}@3/orders"))

    expected, kill_count = read_store(ROOT / "testdata/versions"), 0
    for call in ["rename", *RENAME_CALLS]:
        for call_number in itertools.count(1):
            lake = shutil.copytree(ROOT / "testdata/versions", tmp_path / f"{call}-{call_number}")
            (lake / "t.csv").write_text("id\n1\n")
            if run_with_fault(tmp_path / "trace", f"?{call}", "signal=KILL", call_number, "commit", lake, "-m", "test") == 0:
                break
            kill_count += 1
            assert read_store(lake) == expected
            assert lakediff.commit(lake, "again", if_changed=True) == 4
            assert read_store(lake) == expected
            assert [path.name for path in lake.rglob("*") if path.suffix in (".parquet", ".json")] == ["store.json"]
    assert kill_count > 20


def test_commit_migrates_format_1_in_object_store(tmp_path):
    fixture = ROOT / "testdata/versions"
    with seaweedfs(require("weed", TARGET / "s3" / "bin"), tmp_path) as (client, port):
        environment = {"AWS_ENDPOINT": f"http://127.0.0.1:{port}", "AWS_REGION": REGION}
        environment |= {"AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": SECRET}

        def read_output(*arguments):
            return subprocess.run([BINARY, *arguments], env=environment, capture_output=True, text=True, check=True).stdout

        for path in fixture.rglob("*.*"):
            if path.is_file():
                client.put_object(Bucket="public", Key=f"lake/{path.relative_to(fixture)}", Body=path.read_bytes())
        client.put_object(Bucket="public", Key="lake/t.csv", Body=b"id\n1\n")
        lake = "s3://public/lake"
        expected = read_output("diff", f"{fixture}@1", f"{fixture}@3")
        assert read_output("diff", f"{lake}@1", f"{lake}@3") == expected
        assert read_output("commit", lake, "-m", "test").startswith("Version 4")
        keys = [entry["Key"] for entry in client.list_objects_v2(Bucket="public")["Contents"]]
        assert [key for key in keys if key.endswith((".parquet", ".json"))] == ["lake/.lakediff/store.json"]
        assert read_output("diff", f"{lake}@1", f"{lake}@3") == expected
        assert read_output("verify", lake) == "4 versions, all intact.\n"


@pytest.fixture
def two_versions(tmp_path):
    """Returns a lake at its second version, and the files of both versions."""
    lake, versions = tmp_path / "lake", []
    for number, days in ((1, [1, 2, 3]), (2, [2, 3, 4])):
        shutil.rmtree(lake / "t", ignore_errors=True)
        for day in days:
            (lake / f"t/day={day}").mkdir(parents=True)
            (lake / f"t/day={day}/part-0.csv").write_text(f"id\n{number}\n")
        lakediff.commit(lake, "test")
        versions.append(read_visible_files(lake))
    return lake, versions


def test_killed_checkout_leaves_one_version_or_is_refused(tmp_path, two_versions):
    original, versions = two_versions
    mixed_count = 0
    for call in [*RENAME_CALLS, "unlink", "unlinkat"]:
        for call_number in itertools.count(1):
            lake = shutil.copytree(original, tmp_path / f"{call}-{call_number}" / "lake")
            checkout = ["checkout", f"{lake}@1", lake, "--force"]
            if run_with_fault(tmp_path / "trace", f"?{call}", "signal=KILL", call_number, *checkout) == 0:
                break
            if read_visible_files(lake) not in versions:
                mixed_count += 1
                reads = [["profile", path] for path in (lake, lake / "t", lake.parent)]
                for arguments in (["commit", lake, "-m", "mixed"], ["diff", f"{lake}@1", lake], *reads):
                    process = run_command(*arguments)
                    assert process.returncode == 2 and "has not finished" in process.stderr, arguments
                assert run_command("profile", f"{lake}@2").returncode == 0
            assert run_command(*checkout).returncode == 0
            assert read_visible_files(lake) == versions[0] and not list(lake.rglob(".draft*"))
            assert run_command("commit", lake, "-m", "same", "--if-changed").stdout.startswith("Still version 1")
    assert mixed_count > 0


def test_killed_checkout_into_new_directory_is_repeated_without_force(tmp_path, two_versions):
    lake, versions = two_versions
    checkout = ["checkout", f"{lake}@1", tmp_path / "out"]
    assert run_with_fault(tmp_path / "trace", "renameat2", "signal=KILL", 2, *checkout) == -signal.SIGKILL
    assert len(read_visible_files(tmp_path / "out")) == 1
    assert run_command(*checkout).returncode == 0
    assert read_visible_files(tmp_path / "out") == versions[0] and not list(tmp_path.rglob(".draft*"))
