"""Compare every sink with the outputs that the scenario requires."""

import json
import traceback
from collections import Counter
from functools import partial

from benchmarks.chaos import scenario

ERROR_TYPES = ("lost", "state_errors", "unexpected_alerts", "stuck_alarms", "failed_checks")
_MAX_EXAMPLES = 6


class Reconciliation:
    """The comparison of `stack`'s sinks and the webhook's `notified_alarms` with `traffic`."""

    def __init__(self, stack, traffic, worker, notified_alarms):
        self.error_counts = dict.fromkeys(ERROR_TYPES, 0)
        self._stack = stack
        self._traffic = traffic
        self._worker = worker
        self._notified_alarms = notified_alarms
        self._minutes = range(traffic.minute_count)
        self._expected_alarms = list(scenario.iter_expected_alarms(traffic.minute_count))

    def check_all_sinks(self, factory_payloads, clock_shifts):
        """Return the error counts by type, and print examples of each.

        A check that raises counts in `failed_checks`, and the others still run.
        """
        for run_check in (
            self._check_points,
            self._check_sensor_messages,
            self._check_room_contexts,
            self._check_anomaly_documents,
            partial(self._check_factory_archive, factory_payloads),
            partial(self._check_rejected_records, clock_shifts),
            self._check_alerts,
            lambda: self._check_alarm_events("alarm messages", self._stack.read_messages("alarms")),
            partial(self._check_alarm_events, "notifications", self._notified_alarms),
            self._check_open_alarms,
        ):
            try:
                run_check()
            except Exception:
                traceback.print_exc()
                self.error_counts["failed_checks"] += 1
        return self.error_counts

    def _add_errors(self, error_type, label, offenders):
        if offenders := list(offenders):
            self.error_counts[error_type] += len(offenders)
            examples = str(offenders[:_MAX_EXAMPLES])[:4000]
            print(f"{error_type}: {len(offenders)} {label}, such as {examples}")

    def _compare_items(self, label, expected, actual, surplus_type="state_errors"):
        """Count the `expected` items that `actual` lacks as lost, and its others as errors."""
        expected, actual = Counter(expected), Counter(actual)
        print(f"  {label}: {actual.total()} found, {expected.total()} expected", flush=True)
        self._add_errors("lost", label, (expected - actual).elements())
        self._add_errors(surplus_type, f"surplus {label}", (actual - expected).elements())

    def _iter_valid_readings(self, room_id):
        for minute in self._minutes:
            for metric, value in scenario.get_valid_values(room_id, minute).items():
                yield minute, metric, value

    def _check_points(self):
        counts, sums = Counter(), Counter()
        for room_id in scenario.ROOM_IDS:
            for _, metric, value in self._iter_valid_readings(room_id):
                counts[str(room_id), metric] += 1
                sums[str(room_id), metric] += value
        rows = self._stack.query_influxdb(
            "SELECT count(value), sum(value) FROM sensor_telemetry "
            "WHERE metric !~ /rssi|snr/ GROUP BY room_id, metric"
        )
        rows = {(row["room_id"], row["metric"]): row for row in rows}
        self._compare_items("points", counts, {key: row["count"] for key, row in rows.items()})
        # The values are multiples of 0.25, so their sums are exact.
        wrong_rows = [
            row
            for key, row in rows.items()
            if row["count"] == counts[key] and row["sum"] != sums[key]
        ]
        self._add_errors("state_errors", "series with a wrong sum", wrong_rows)

    def _check_sensor_messages(self):
        expected = (
            (room_id, minute, *sorted(scenario.get_valid_values(room_id, minute).items()))
            for room_id in scenario.ROOM_IDS
            for minute in self._minutes
        )
        actual = {
            (
                message["roomId"],
                self._traffic.get_minute(message["measuredAt"]),
                *sorted((it["measurement"], it["value"]) for it in message["sensorDataList"]),
            )
            for message in self._stack.read_messages("sensors")
        }
        self._compare_items("sensor messages", expected, actual)

    def _check_room_contexts(self):
        expected, actual = [], []
        for room_id in scenario.ROOM_IDS:
            latest = {}
            for minute in self._minutes[-2:]:
                latest |= scenario.get_valid_values(room_id, minute)
            expected += [(room_id, metric, value) for metric, value in latest.items()]
            context = self._stack.read_room_context(room_id)
            actual += [(room_id, metric, entry["value"]) for metric, entry in context.items()]
        self._compare_items("room context fields", expected, actual)

    def _check_anomaly_documents(self):
        expected = [
            (room_id, scenario.OUT_OF_RANGE_HUMIDITY)
            for room_id in scenario.ROOM_IDS
            for minute in self._minutes
            if "humidity" not in scenario.get_valid_values(room_id, minute)
        ]
        actual = [(it["roomId"], it["value"]) for it in self._stack.read_documents().values()]
        self._compare_items("anomaly documents", expected, actual)

    def _check_factory_archive(self, expected_payloads):
        paths = self._stack.settings["objects_folder"].glob("raw/**/*.json")
        actual = {path.read_bytes() for path in paths}
        self._compare_items("factory messages", expected_payloads, actual & expected_payloads)

    def _check_rejected_records(self, clock_shifts):
        """All traffic is valid, so only a shifted clock may cause a rejection.

        A factory message from over 5 minutes after its arrival must be rejected, and archived.
        A tick that is created before a clock moves back and published after it must be skipped.
        """
        dead_letters = [dict(it.headers) for it in self._stack.read_records("dead-letters")]
        unexplained = [
            headers
            for headers in dead_letters
            if headers["reason"] != b"future_time"
            or not any(
                shift.shift_seconds < 0 and shift.includes_timestamp(float(headers["received_at"]))
                for shift in clock_shifts
            )
        ]
        print(f"  dead letters while a clock was set back: {len(dead_letters) - len(unexplained)}")
        self._add_errors("lost", "other dead letters", unexplained)
        failures = [json.loads(record.value) for record in self._stack.read_records("errors")]
        failures = [it for it in failures if not (clock_shifts and _is_future_tick(it))]
        self._add_errors("state_errors", "records in the errors topic", failures)

    def _check_alerts(self):
        """A repeated delivery must have the same id, so each id counts once."""
        alerts = self._stack.read_messages("urgent", "digest", "sitewatch")
        actual = [
            (it["roomId"], it["flowId"], self._traffic.get_minute(it["detectedAt"]))
            if "flowId" in it
            else str(it)
            for it in {alert["eventId"]: alert for alert in alerts}.values()
        ]
        expected = [alarm[:3] for alarm in self._expected_alarms]
        self._compare_items("alerts", expected, actual, "unexpected_alerts")

    def _check_alarm_events(self, label, events):
        expected = [
            (alarm.room_id, alarm.flow_id, state, minute)
            for alarm in self._expected_alarms
            for state, minute in (("open", alarm.opened_minute), ("cleared", alarm.cleared_minute))
            if minute is not None
        ]
        actual = [
            (it["room_id"], it["flow_id"], it["state"], self._traffic.get_minute(it["at"]))
            if "flow_id" in it
            else str(it)
            for it in {(event["id"], event["state"]): event for event in events}.values()
        ]
        self._compare_items(label, expected, actual, "unexpected_alerts")

    def _check_open_alarms(self):
        expected = list_expected_open_alarms(self._traffic)
        self._compare_items("open alarms", expected, list_open_alarms(self._worker), "stuck_alarms")


def _is_future_tick(failure):
    is_tick = failure.get("record", "").startswith('{"kind":"tick"')
    return is_tick and failure["message"].endswith("lies in the future")


def list_expected_open_alarms(traffic):
    alarms = scenario.iter_expected_alarms(traffic.minute_count)
    return sorted(f"{it.room_id} {it.flow_id}" for it in alarms if it.cleared_minute is None)


def list_open_alarms(worker):
    """Return the room and flow of each alarm that the API of `worker` lists as open."""
    status, alarms = worker.send_request("/api/site/alarms?state=open&limit=1000")
    assert status == 200, alarms
    return sorted(f"{it.get('roomId')} {it.get('flowKey') or it['type']}" for it in alarms)
