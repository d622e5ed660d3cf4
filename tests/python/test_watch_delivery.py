"""`lakediff watch` with brokers that restart, deny or lack features, and with webhooks that throttle."""

import contextlib
import email.utils
import json
import re
import shutil
import socketserver
import subprocess
import threading
import time

import pytest
from conftest import BINARY, ROOT
from mock_cloud import Response, start_mock_cloud
from test_watch import DEMO, TIMEOUT_SECONDS, Mosquitto, Watcher, rename, statements, until


@pytest.fixture
def lake(tmp_path):
    return shutil.copytree(DEMO / "old", tmp_path / "lake")


@contextlib.contextmanager
def start_broker(directory, config=""):
    broker = Mosquitto(directory, config)
    try:
        yield broker
    finally:
        broker.client.disconnect()
        broker.stop()


def watch_once(lake, *options):
    command = [BINARY, "watch", lake, "--once", "--settle", "0", *options]
    return subprocess.run(command, capture_output=True, text=True, check=False, env={})


def test_broker_restart_that_loses_the_session_leads_to_a_poll(lake, tmp_path):
    with start_broker(tmp_path) as broker, Watcher(lake, *broker.options, "--subscribe", "loaded/#") as watcher:
        watcher.next()
        until(lambda: "listening" in watcher.get()[1])
        broker.stop()
        (tmp_path / "mosquitto.db").unlink()
        rename(lake, "name", "title")
        broker.start()
        assert statements(watcher.next()) == ["RENAME cafes.name TO cafes.title"]


def test_retained_message_names_its_table_once(lake, tmp_path):
    with start_broker(tmp_path) as broker:
        watch_once(lake)
        broker.client.publish("loaded/sales", "cafes", 2, retain=True).wait_for_publish(TIMEOUT_SECONDS)
        for names, expected_tables in [(("name", "title"), ["cafes"]), (("title", "label"), [])]:
            rename(lake, *names)
            with Watcher(lake, *broker.options, "--subscribe", "loaded/#", "--settle", "1s") as watcher:
                assert watcher.next()["announced_tables"] == expected_tables
                until(lambda: re.search("up to result [23]", watcher.get()[1]))


def test_client_id_is_stable_and_differs_between_stores_at_one_path(lake, tmp_path):
    with start_broker(tmp_path) as broker:
        for is_new_store in (False, False, True):
            if is_new_store:
                shutil.rmtree(lake / ".lakediff")
            with Watcher(lake, *broker.options, "--subscribe", "loaded/#") as watcher:
                until(lambda: "listening" in watcher.get()[1])
        first, restarted, other = re.findall(r"as (lakediff\w+) ", broker.log())
    assert first == restarted != other


def test_denied_publish_is_not_delivered_until_it_is_allowed(lake, tmp_path):
    (acl := tmp_path / "acl").write_text("user me\ntopic read results\n")
    with start_broker(tmp_path, f"acl_file {acl}\n") as broker:
        done = watch_once(lake, *broker.options, "--publish", "results")
        assert done.returncode == 2 and "the broker refused the message: NotAuthorized" in done.stderr
        broker.stop()
        acl.write_text("user me\ntopic readwrite results\n")
        broker.start()
        assert watch_once(lake, *broker.options, "--publish", "results").returncode == 0
        assert broker.heard.get(timeout=TIMEOUT_SECONDS) == (2, json.loads(done.stdout))


def test_result_is_published_at_the_highest_qos_of_the_broker(lake, tmp_path):
    with start_broker(tmp_path, "max_qos 1\n") as broker:
        done = watch_once(lake, *broker.options, "--publish", "results")
        assert done.returncode == 0 and broker.heard.get(timeout=TIMEOUT_SECONDS) == (1, json.loads(done.stdout))


def test_undelivered_result_of_store_format_1_is_published(tmp_path):
    lake = shutil.copytree(DEMO / "new", shutil.copytree(ROOT / "testdata/versions", tmp_path / "lake"), dirs_exist_ok=True)
    cursors = lake / ".lakediff/watch/sent"
    shutil.copy(cursors / "stdout.json", cursors / "mqtt.json")
    with start_broker(tmp_path) as broker:
        (lake / "extra.csv").write_text("n\n1\n")
        result = json.loads(watch_once(lake).stdout)
        assert watch_once(lake, *broker.options, "--publish", "results").returncode == 0
        assert result["sequence"] == 4 and broker.heard.get(timeout=TIMEOUT_SECONDS) == (2, result)


class Mqtt3Handler(socketserver.StreamRequestHandler):
    """Refuses MQTT 5, and acknowledges a PUBLISH with the server's `ack_type`."""

    def handle(self):
        while header := self.rfile.read(1):
            packet_type, body = header[0] >> 4, self.rfile.read(self.read_length())
            if packet_type == 1:
                self.wfile.write(bytes([0x20, 2, 0, body[6] != 4]))
            elif packet_type == 3:
                packet_id_and_payload = body[2 + int.from_bytes(body[:2]):]
                self.server.payloads.append(json.loads(packet_id_and_payload[2:]))
                self.wfile.write(bytes([self.server.ack_type << 4, 2]) + packet_id_and_payload[:2])
            elif packet_type == 6:
                self.wfile.write(b"\x70\x02" + body)

    def read_length(self):
        byte = self.rfile.read(1)[0]
        return byte if byte < 128 else byte - 128 + 128 * self.read_length()


@pytest.mark.parametrize("ack_type", [pytest.param(4, id="PUBACK"), pytest.param(5, id="PUBREC")])
def test_broker_without_mqtt_5_gets_each_result_once(lake, ack_type):
    with socketserver.TCPServer(("127.0.0.1", 0), Mqtt3Handler) as broker:
        broker.ack_type, broker.payloads = ack_type, []
        threading.Thread(target=broker.serve_forever, args=(0.01,), daemon=True).start()
        runs = [watch_once(lake, "--mqtt", f"127.0.0.1:{broker.server_address[1]}", "--publish", "results") for _ in range(2)]
        broker.shutdown()
    assert [done.returncode for done in runs] == [0, 0] and broker.payloads == [json.loads(runs[0].stdout)]


@pytest.mark.parametrize("is_date", [False, True])
@pytest.mark.parametrize("is_once", [False, True])
def test_webhook_is_not_retried_before_retry_after(lake, tmp_path, is_date, is_once):
    statuses, deadlines = [], []

    def throttle(request):
        """The server's clock shows 1970, so a date has to be taken relative to it."""
        deadlines.append(time.monotonic() + 1)
        statuses.append(204 if time.monotonic() >= deadlines[0] else 429)
        retry_after = email.utils.formatdate(1, usegmt=True) if is_date else "1"
        return Response(statuses[-1], headers={"Retry-After": retry_after, "Date": email.utils.formatdate(0, usegmt=True)})

    with start_mock_cloud(tmp_path) as server:
        server.routes["/hook"] = throttle
        if is_once:
            assert watch_once(lake, "--webhook", f"{server.url}/hook").returncode == 0
        else:
            with Watcher(lake, "--webhook", f"{server.url}/hook"):
                until(lambda: 204 in statuses)
    assert statuses == [429, 204]
