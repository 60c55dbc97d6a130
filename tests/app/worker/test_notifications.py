"""Notifications of a real worker, to an SMTP server and HTTP receivers on loopback."""

import signal
import time

import msgspec
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.protocol.admin import DeleteGroupsRequest

from domain.times import format_time
from domain.topics import Topic
from tests.app.worker.stack import WorkerStack
from tests.support.notifications import build_alarm
from tests.support.polling import wait_until
from tests.support.receivers import HttpReceiver, SmtpReceiver

FACILITIES, MANAGER = "facilities@example.org", "manager@example.org"
APP = "tests.app.worker.unreconciled_app"
ROOMS = [{"id": 1, "name": "Lab", "buildingId": 1}]


def publish_alarms(stack, *alarms):
    kafka_records = [(it.id.encode(), msgspec.json.encode(it), ()) for it in alarms]
    stack.run_with_kafka(lambda client: client.publish(Topic.ALARMS, 1, kafka_records))


def get_reasons(smtp, address):
    return [subject.split(":")[0].split(" (")[0] for subject in smtp.get_subjects(address)]


def get_timeline(worker, alarm_id):
    status, entries = worker.send_request(f"/api/site/alarms/{alarm_id}/notifications")
    return (
        [(it["receiver"], it["reason"], it["outcome"]) for it in entries] if status == 200 else []
    )


def test_lifecycle_arrives_once_and_in_order_across_a_kill_and_an_outage(tmp_path, kafka):
    with SmtpReceiver() as smtp, HttpReceiver() as http:
        route = {"receivers": ["facilities", "hook", "hanging"], "repeatAfter": "3s"}
        escalation = [{"after": "5s", "receivers": ["manager"]}]
        receivers = {
            "facilities": {"url": smtp.get_url(FACILITIES)},
            "manager": {"url": smtp.get_url(MANAGER)},
            "hook": {"url": f"http://{http.address}/very-secret", "reasons": ["acknowledged"]},
            "hanging": {"url": f"json://{http.address}/hang/very-secret"},
        }
        notifications = {"receivers": receivers, "routes": [route | {"escalate": escalation}]}
        with WorkerStack(
            tmp_path, {"rooms": ROOMS, "notifications": notifications}, kafka
        ) as stack:
            stack.settings |= {"notifications_per_minute": 6000, "kafka_checkpoint_seconds": 600}
            worker = stack.create_worker(APP).start()
            alarm = build_alarm(at=time.time(), severity="critical")
            publish_alarms(stack, alarm)
            wait_until(lambda: get_reasons(smtp, MANAGER), describe=worker.read_log)
            wait_until(lambda: "Still open" in get_reasons(smtp, FACILITIES))
            assert (
                worker.send_request("/api/site/alarms/a/acknowledge", {"note": "Going"})[0] == 204
            )
            wait_until(
                lambda: (
                    sum(it[1:] == ("acknowledged", "delivered") for it in get_timeline(worker, "a"))
                    == 3
                ),
                describe=worker.read_log,
            )

            smtp.is_down, http.status = True, 503
            publish_alarms(stack, msgspec.structs.replace(alarm, state="cleared", at=time.time()))
            wait_until(lambda: ("manager", "cleared", "failed") in get_timeline(worker, "a"))
            worker.stop(signal.SIGKILL)
            first_log, delivered_count = worker.read_log(), len(smtp.messages)
            smtp.is_down, http.status = False, 200
            worker = stack.create_worker(APP).start()
            expected_entries = {(it, "cleared", "delivered") for it in receivers if it != "hanging"}
            wait_until(
                lambda: expected_entries <= set(get_timeline(worker, "a")), describe=worker.read_log
            )

            assert len(smtp.messages) == delivered_count + 2
            for address, first_reason in ((FACILITIES, "Alarm"), (MANAGER, "Not acknowledged")):
                first, *reminders, acknowledged, cleared = get_reasons(smtp, address)
                assert (first, acknowledged, cleared) == (first_reason, "Acknowledged", "Cleared")
                assert set(reminders) <= {"Still open"}
            assert [it.split(":")[1] for it in http.get_delivery_ids("/very-secret")] == [
                "open",
                "acknowledged",
                "cleared",
            ]
            visible_text = str(
                [
                    first_log,
                    worker.read_log(),
                    *map(worker.send_request, ("/metrics", "/api/site/notifications")),
                    worker.get_health(),
                    stack.read_records(Topic.NOTIFICATIONS),
                    stack.read_records(Topic.NOTIFICATION_EVENTS),
                ]
            )
            assert "very-secret" not in visible_text
            assert FACILITIES not in visible_text


async def delete_sink_groups(client):
    names = [client.qualify_name(f"sink-{it}") for it in ("notifications", "notification-input")]
    admin = AIOKafkaAdminClient(**client.connection_options)
    await admin.start()
    try:
        response = await admin._send_request(DeleteGroupsRequest(names))
    finally:
        await admin.close()
    return not any(result[1] for result in response.results)


def test_backlogs_mutes_lost_offsets_and_a_failing_receiver(tmp_path, kafka):
    with HttpReceiver() as chat, HttpReceiver() as hook:
        receivers = {"chat": {"url": f"json://{chat.address}/chat", "perMinute": 120}}
        route = {"receivers": ["chat"], "groupWait": "1s"}
        routes = [route | {"match": {"types": ["RECEIVER_FAILING"]}}, route]
        site = {"rooms": ROOMS, "notifications": {"receivers": receivers, "routes": routes}}
        with WorkerStack(tmp_path, site, kafka) as stack:
            stack.settings |= {"notifications_failure_seconds": 1}
            webhook = {"webhook_url": f"http://{hook.address}/hook", "webhook_secret": "key"}
            # Only the worker with the `sinks` role knows the webhook, and it starts later.
            agents = stack.create_worker(APP, roles="agents,api").start()
            now = time.time()
            publish_alarms(
                stack,
                build_alarm("milliseconds", at=now * 1000),
                build_alarm("history", at=now),
                build_alarm("history", "cleared", at=now),
                build_alarm("early", at=now),
            )
            sinks = stack.create_worker(APP, roles="sinks,api", **webhook).start()
            wait_until(lambda: hook.requests and chat.requests, describe=sinks.read_log)
            assert hook.get_delivery_ids("/hook") == ["early:open"]

            mute = {"until": format_time(time.time() + 3600)}
            assert agents.send_request("/api/site/mutes/rooms/7", mute, "PUT")[0] == 204
            hook.status, now = 503, time.time()
            outage = [build_alarm(f"s{it}", at=now, type="SENSOR_SILENT") for it in range(2000)]
            publish_alarms(stack, *outage)
            wait_until(
                lambda: any("do not reach" in it["title"] for it in chat.get_bodies("/chat"))
            )
            publish_alarms(
                stack,
                build_alarm("muted", at=time.time(), room_id=7),
                *(msgspec.structs.replace(it, state="cleared") for it in outage),
                build_alarm("urgent", at=time.time(), severity="critical", title="Leak"),
            )
            wait_until(lambda: any("Leak" in it["title"] for it in chat.get_bodies("/chat")))
            wait_until(lambda: ("chat", "cleared", "delivered") in get_timeline(agents, "s1999"))
            assert len(chat.requests) <= 12

            assert sinks.stop() == 0
            wait_until(lambda: stack.run_with_kafka(delete_sink_groups))
            hook.status = 200
            sinks = stack.create_worker(APP, roles="sinks,api", **webhook).start()
            wait_until(lambda: len(hook.requests) > 4, describe=sinks.read_log)
            assert hook.get_delivery_ids("/hook")[:2] == ["early:open", "urgent:open"]
            assert "muted:open" not in hook.get_delivery_ids("/hook")

            assert agents.send_request("/api/site/mutes/rooms/7", method="DELETE")[0] == 204
            wait_until(lambda: "muted:open" in hook.get_delivery_ids("/hook"))
            assert len(hook.requests) < len(outage)
            assert len(set(hook.get_delivery_ids("/hook"))) == len(hook.requests)
