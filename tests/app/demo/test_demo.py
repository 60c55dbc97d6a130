"""The demo command. It runs on embedded brokers, so it needs no external server."""

import re
import signal
import time
from types import SimpleNamespace

from app.simulation.uplinks import build_uplink
from tests.app.console.site import SiteClient
from tests.app.demo.process import run_demo_process
from tests.app.worker.process import send_request
from tests.app.worker.stack import publish_messages
from tests.servers import MosquittoServer, find_free_port
from tests.support.polling import wait_until

UNASSIGNED_DEV_EUI = "00000000000000aa"


def assert_incidents_have_history_and_deliveries(site):
    def list_titles(state):
        alarms = site.get_json(f"site/alarms?severity=critical&state={state}")
        return {alarm["title"] for alarm in alarms}

    for state in ("open", "cleared"):
        wait_until(lambda state=state: list_titles(state) >= {"Freezer is warm", "Water leak"})
    for alarm in site.get_json("site/alarms?roomId=107"):
        path = f"site/alarms/{alarm['id']}/notifications"
        first_delivery, *_ = wait_until(lambda path=path: site.get_json(path))
        assert (first_delivery["receiver"], first_delivery["outcome"]) == (
            "facilities",
            "delivered",
        )
    history = site.get_json("site/history?roomId=106&metric=temperature&hours=72&points=288")
    [series] = history["series"]
    assert history["until"] - series["points"][0][0] > 71 * 3600


def assert_sensor_without_room_feeds_none(site):
    dev_eui = "a1b2c3d4e5f60001"
    assert site.get_json(f"site/sensors/{dev_eui}")["roomId"] == 199
    site.send_json("PATCH", f"site/sensors/{dev_eui}", {"roomId": None})

    def publish_and_check_room_is_empty():
        publish_messages(site.broker, [build_uplink(dev_eui, time.time(), {"co2": 600})])
        return not site.get_json("site/rooms/199/state")["values"]

    wait_until(publish_and_check_room_is_empty)


def test_simulated_and_published_uplinks_raise_alerts(tmp_path):
    with run_demo_process(tmp_path) as (process, read_output, url):
        for expected in ("ALERT VENTILATION_RECOMMEND", "ALERT SENSOR_ANOMALY", "Open office"):
            wait_until(lambda expected=expected: expected in read_output(), describe=read_output)
        port = int(re.search(r"mqtt://127.0.0.1:(\d+)", read_output())[1])
        topic, payload = re.search(r"-t (\S+) -m '(.*)'", read_output()).groups()
        publish_messages(SimpleNamespace(host="127.0.0.1", port=port), [(topic, payload)])
        wait_until(
            lambda: "VENTILATION_RECOMMEND Your sensors" in read_output(), describe=read_output
        )
        wait_until(
            lambda: "ALERT FACTORY_RISK factory-a: warning" in read_output(), describe=read_output
        )
        site = SiteClient(url, SimpleNamespace(host="127.0.0.1", port=port))
        with site.http:
            assert_incidents_have_history_and_deliveries(site)
            assert_sensor_without_room_feeds_none(site)
        assert send_request(f"{url}/health/ready") == (200, {"status": "ok", "down": []})
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 0
        assert "WARNING" not in read_output()


def test_demo_exits_after_duration(tmp_path):
    with run_demo_process(tmp_path, "--duration", "1") as (process, read_output, _):
        assert process.wait(60) == 0
        assert "Nothing is kept" in read_output()


def test_demo_subscribes_to_external_broker(tmp_path, start_server):
    broker = start_server(MosquittoServer())
    with run_demo_process(tmp_path, "--mqtt", broker.url) as (process, read_output, url):
        wait_until(
            lambda: "broker:1" in str(send_request(f"{url}/api/site/health")), describe=read_output
        )
        publish_messages(
            broker, [build_uplink(UNASSIGNED_DEV_EUI, None, {"co2": 1700}, envelope="things_stack")]
        )
        expected_texts = ("ALERT VENTILATION_RECOMMEND", f"New sensor {UNASSIGNED_DEV_EUI}")
        wait_until(lambda: all(it in read_output() for it in expected_texts), describe=read_output)
        process.terminate()
        assert process.wait(60) == 0


def test_unreachable_broker_is_reported_without_password(tmp_path):
    port = find_free_port()
    mqtt_url = f"mqtt://me:hunter2@127.0.0.1:{port}"
    with run_demo_process(tmp_path, "--mqtt", mqtt_url) as (process, read_output, _):
        assert process.wait(60) == 1
        assert str(port) in read_output()
        assert "hunter2" not in read_output()
