"""`lakediff watch`, with a real Mosquitto and a real browser on 127.0.0.1."""

import contextlib
import http.client
import json
import os
import queue
import re
import shutil
import socket
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import lakediff
import paho.mqtt.client as mqtt
import pytest
from conftest import BINARY, ROOT, require
from s3 import free_ports

DEMO, TIMEOUT_SECONDS, SECRET = ROOT / "testdata/demo", 45, "open-sesame-0123456789"


def until(is_met):
    for _ in range(TIMEOUT_SECONDS * 50):
        if found := is_met():
            return found
        time.sleep(0.02)
    pytest.fail("waited in vain")


@pytest.fixture
def lake(tmp_path):
    return shutil.copytree(DEMO / "old", tmp_path / "lake")


def rename(lake, old, new):
    draft = lake / ".cafes.csv"
    draft.write_text((lake / "cafes.csv").read_text().replace(old, new, 1))
    draft.replace(lake / "cafes.csv")


class Watcher:
    def __init__(self, lake, *options, **environment):
        self.log, self.lines = lake.parent / "watch.log", queue.Queue()
        command = [BINARY, "watch", lake, "--port", "0", *(() if "--settle" in options else ("--settle", "0.2")), *options]
        with self.log.open("w") as log:
            self.process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True, env=environment)
        threading.Thread(target=lambda: [self.lines.put(json.loads(line)) for line in self.process.stdout], daemon=True).start()

    def __enter__(self):
        self.port = int(until(lambda: re.search(r":(\d+)/\n", self.log.read_text()))[1])
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def next(self, after=0):
        """A result that was printed just before a kill may come again."""
        while (result := self.lines.get(timeout=TIMEOUT_SECONDS))["sequence"] <= after:
            pass
        return result

    def get(self, path="/", **headers):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port)) as connection:
            connection.request("GET", path, headers=headers)
            response = connection.getresponse()
            return response.status, response.read().decode()


def statements(result):
    return [operation["statement"] for operation in result["operations"]]


class Mosquitto:
    def __init__(self, folder, config=""):
        [self.port], self.folder, self.heard = free_ports(1), folder, queue.Queue()
        subprocess.run([require("mosquitto_passwd"), "-c", "-b", folder / "users", "me", SECRET], check=True)
        (folder / "broker.conf").write_text(
            f"listener {self.port} 127.0.0.1\npassword_file {folder}/users\npersistence true\n"
            f"persistence_location {folder}/\nuser {'root' if os.geteuid() == 0 else 'mosquitto'}\nlog_type all\n{config}")
        self.options = ["--mqtt", f"mqtt://me:{SECRET}@127.0.0.1:{self.port}"]
        self.start()
        self.client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2, "reader", clean_session=False)
        self.client.username_pw_set("me", SECRET)
        self.client.reconnect_delay_set(1, 1)
        self.client.on_message = lambda _, __, message: self.heard.put((message.qos, json.loads(message.payload)))
        self.client.connect("127.0.0.1", self.port)
        self.client.subscribe("results", 2)
        self.client.loop_start()
        until(lambda: "SUBACK" in self.log())

    def start(self):
        with (self.folder / "broker.log").open("a") as log:
            self.process = subprocess.Popen([require("mosquitto", "/usr/sbin"), "-c", self.folder / "broker.conf"], stderr=log)

        def is_up():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", self.port)) == 0

        until(is_up)

    def stop(self):
        self.process.terminate()
        self.process.wait()

    def log(self):
        return (self.folder / "broker.log").read_text()

    def announce(self, text):
        self.client.publish("loaded/sales", text, 2).wait_for_publish(TIMEOUT_SECONDS)


@pytest.fixture
def broker(tmp_path):
    broker = Mosquitto(tmp_path)
    yield broker
    broker.client.disconnect()
    broker.stop()


class Hook(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.posts.append((self.server.status, dict(self.headers), body))
        self.send_response(self.server.posts[-1][0])
        self.end_headers()


@pytest.fixture
def hook():
    with HTTPServer(("127.0.0.1", 0), Hook) as server:
        server.posts, server.status, server.url = [], 204, f"http://127.0.0.1:{server.server_port}/{SECRET}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_a_change_is_committed_printed_and_kept_for_sql(lake):
    with Watcher(lake, "--every", "0.1") as watcher:
        assert (first := watcher.next())["to_version"] == 1 and first["from_version"] is None
        rename(lake, "name", "title")
        result = watcher.next()
        assert (statements(result), result["breaking"], result["changed_tables"]) == (["RENAME cafes.name TO cafes.title"], True, ["cafes"])
        second = subprocess.run([BINARY, "watch", lake, "--once"], capture_output=True, text=True, check=False)
        assert "another process is watching" in second.stderr
    kept = list(lakediff.watch_results(lake))
    assert [row["id"] for row in kept] == [first["id"], result["id"]] and kept[1]["operations"] == result["operations"]


def test_a_failure_does_not_give_away_the_value_of_a_partition(lake):
    (lake / "visits/patient=Ada").mkdir(parents=True)
    (lake / "visits/patient=Ada/part-0.parquet").write_text("broken")
    done = subprocess.run([BINARY, "watch", lake, "--once", "--settle", "0.01"], capture_output=True, text=True, check=False)
    assert "visits/patient=…/part-0.parquet" in done.stdout and "Ada" not in done.stdout + done.stderr


def test_a_file_that_is_being_written_is_waited_for(lake):
    with Watcher(lake, "--every", "0.1", "--settle", "1s") as watcher:
        watcher.next()
        with (lake / "slow.csv").open("w") as file:
            for number in range(60):
                print(number or "id", file=file, flush=True)
                time.sleep(0.03)
        assert statements(watcher.next()) == ["ADD TABLE slow"]
        assert len(lakediff.read_table(f"{lake}@2/slow")) == 59


def test_versions_that_got_no_result_get_one(lake):
    def once():
        done = subprocess.run([BINARY, "watch", lake, "--once", "--settle", "0"], capture_output=True, check=True)
        return [statements(json.loads(line)) for line in done.stdout.splitlines()]

    assert once() == [[]] and once() == []
    rename(lake, "name", "title")
    lakediff.commit(lake, "as if the watcher had died after this")
    rename(lake, "title", "label")
    assert once() == [["RENAME cafes.name TO cafes.title"], ["RENAME cafes.title TO cafes.label"]]


def test_what_was_announced_while_the_watcher_was_down_is_handled_once(lake, broker):
    options = [*broker.options, "--subscribe", "loaded/#", "--publish", "results", "--settle", "0.5"]
    with Watcher(lake, *options) as watcher:
        watcher.next()
        until(lambda: "listening" in watcher.get()[1] and "nothing is due up to result 1" in watcher.get()[1])
        rename(lake, "name", "title")
        broker.announce('{"table": "cafes"}')
        assert watcher.next()["announced_tables"] == ["cafes"]
        until(lambda: watcher.get()[1].count("up to result 2") == 2)
    rename(lake, "title", "label")
    broker.announce("cafes")
    with Watcher(lake, *options) as watcher:
        assert watcher.next()["announced_tables"] == ["cafes"]
        broker.announce("x" * 100_000)
        until(lambda: "named no table" in watcher.get()[1])
        heard = [broker.heard.get(timeout=TIMEOUT_SECONDS) for _ in range(3)]
    assert [(qos, result["sequence"]) for qos, result in heard] == [(2, 1), (2, 2), (2, 3)]
    assert len(lakediff.watch_results(lake)) == len(lakediff.versions(lake)) == 3
    assert re.search(r"as lakediff\w+ \(p\d, c0", broker.log()) and "loaded/# (QoS 2)" in broker.log()


def test_nothing_is_lost_in_an_outage_and_a_crash(lake, broker, hook):
    options = [*broker.options, "--publish", "results", "--webhook", hook.url, "--every", "0.1"]
    with Watcher(lake, *options, LAKEDIFF_WEBHOOK_TOKEN=SECRET) as watcher:
        results = [watcher.next()]
        until(lambda: watcher.get()[1].count("up to result 1") == 3)
        broker.stop()
        hook.status = 503
        for names in [("name", "title"), ("title", "label")]:
            rename(lake, *names)
            results.append(watcher.next())
        page = until(lambda: "503" in (page := watcher.get()[1]) and "refused" in page and page)
    assert SECRET not in page + watcher.log.read_text() + json.dumps(results)
    hook.status = 200
    with Watcher(lake, *options, LAKEDIFF_WEBHOOK_TOKEN=SECRET):
        until(lambda: hook.posts[-1][2]["sequence"] == 3)
        broker.start()
        assert [broker.heard.get(timeout=TIMEOUT_SECONDS)[1] for _ in results] == results
    assert [body for status, _, body in hook.posts if status < 300] == results
    assert all((sent["idempotency-key"], sent["authorization"]) == (body["id"], f"Bearer {SECRET}") for _, sent, body in hook.posts)


def test_the_page_shows_history_reports_failures_and_coverage(lake, browser):
    (lake / "notes.pdf").write_text("x")
    with Watcher(lake, "--every", "0.1", "--settle", "0.5") as watcher, contextlib.closing(browser.new_page()) as page:
        watcher.next()
        (lake / "coffees.csv").write_text("id,name\n1,Confidential\n2,Confidential,3\n")
        (lake / "delta/_delta_log").mkdir(parents=True)
        (lake / "delta/_delta_log/0.json").write_text("{}")
        (lake / "<b>new.csv").write_text("id,empty\n1,\n2,\n")
        rename(lake, "name", "<img src=x>")
        result = watcher.next()
        assert [failure["table"] for failure in result["failures"]] == ["coffees", "delta"]
        assert len(lakediff.read_table(f"{lake}@2/coffees")) == len(lakediff.read_table(DEMO / "old/coffees.csv"))

        until(lambda: "2 not covered" in watcher.get()[1])
        page.goto(f"http://127.0.0.1:{watcher.port}/")
        coverage = page.inner_text("#coverage")
        assert all(text in coverage for text in ["coffees.csv: line 3", "a Delta table", "notes.pdf", "<b>new", "it has no values", "cafe_id"])
        assert "RENAME cafes.name TO cafes.<img src=x>" in page.inner_text("#history") and page.locator("img").count() == 0
        assert "coffees is not covered" in page.inner_text("#failures")
        assert "Confidential" not in page.content() + watcher.log.read_text()
        page.click("text=Report 2")
        assert "1 breaking" in page.inner_text("h1")

        shutil.copy(DEMO / "old/coffees.csv", lake)
        shutil.rmtree(lake / "delta")
        assert watcher.next()["failures"] == []


def test_a_lake_that_vanishes_does_not_end_the_watch(lake, tmp_path):
    with Watcher(lake, "--every", "0.1", "--store", tmp_path / "store") as watcher:
        watcher.next()
        lake.rename(tmp_path / "away")
        assert watcher.next()["failures"][0]["table"] is None
        (tmp_path / "away").rename(lake)
        assert (result := watcher.next())["failures"] == [] and result["to_version"] == 1


def test_the_page_is_for_localhost_or_needs_its_token(lake, browser):
    refused = subprocess.run([BINARY, "watch", lake, "--bind", "0.0.0.0"], capture_output=True, text=True, check=False, env={})
    assert refused.returncode == 2 and "LAKEDIFF_WATCH_TOKEN" in refused.stderr
    with Watcher(lake) as watcher:
        assert [watcher.get(Host=host)[0] for host in ("localhost:1", "example.test")] == [200, 403]
    with Watcher(lake, LAKEDIFF_WATCH_TOKEN=SECRET) as watcher:
        tries = [{}, {"Authorization": "Bearer wrong"}, {"Authorization": f"Bearer {SECRET}"}]
        assert [watcher.get(path, **headers)[0] for path in ("/", "/reports/7") for headers in tries] == [401, 401, 200, 401, 401, 404]
        with contextlib.closing(browser.new_context(http_credentials={"username": "", "password": SECRET})) as context:
            (page := context.new_page()).goto(f"http://127.0.0.1:{watcher.port}/")
            assert page.inner_text("h1").startswith("Watching")
