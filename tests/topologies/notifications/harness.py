"""Drives the notification stage as a worker does, restoring it from JSON after every step."""

from dataclasses import replace

import msgspec

from domain.records.messages import ClockTick
from domain.records.notifications import Acknowledgement, AlarmEvent
from domain.settings.stages import StageSettings
from domain.site.spec import SiteSpec, compile_site
from tables.notifications import NotificationTableValue
from tables.state import State
from tests.support.notifications import START_TIME, build_alarm
from topologies.outputs import StageOutputs
from topologies.pipeline import NOTIFICATIONS

ROOMS = [
    {"id": 1, "name": "Lab", "buildingId": 1, "tags": ["cold"]},
    {"id": 2, "buildingId": 1},
    {"id": 3, "buildingId": 2},
]
PEOPLE = {name: {"url": "${URL}"} for name in ("facilities", "manager")}


def build_site(routes=(), receivers=PEOPLE, **sections):
    notifications = {"receivers": receivers, "routes": list(routes)}
    document = {"rooms": ROOMS, "notifications": notifications, **sections}
    return compile_site(SiteSpec.model_validate(document, extra="forbid"), StageSettings(), None)


class NotificationHarness:
    """Times are minutes since `START_TIME`."""

    def __init__(self, *routes, **options):
        self.site, self.now, self.outputs = (
            build_site(routes, **options),
            START_TIME,
            StageOutputs(),
        )
        self.state, self._changelog = State(), {}
        self._stage = NOTIFICATIONS.create_stage(self.state)

    def process_event(self, event):
        self._stage.process_record(event, self.site, self.outputs)

    def send_alarm(self, alarm_id="a", state="open", **fields):
        alarm = build_alarm(alarm_id, state, **{"at": self.now} | fields)
        self.process_event(AlarmEvent(self.now, alarm))

    def update_site(self, **fields):
        self.site = replace(self.site, **fields)

    def acknowledge_alarm(self, note=None):
        self.update_site(acknowledgements={"a": Acknowledgement(self.now, "operator", note)})

    def advance_to(self, minute):
        self._restore_stage()
        end = START_TIME + 60 * minute
        if self._stage.is_ahead_of(self.now):
            self.process_event(ClockTick(self.now))
        for _ in range(1000):
            if (due_at := max(self.now, self._stage.get_due_time(self.site))) > end:
                self.now = end
                return
            self.now = due_at
            self.process_event(ClockTick(due_at))
        raise AssertionError("a timer stays due")

    def _restore_stage(self):
        for key in self.state.changed_keys:
            self._changelog[key] = key in self.state and msgspec.json.encode(self.state[key])
        self.state = State()
        for key, value in self._changelog.items():
            if value:
                self.state[key] = msgspec.json.decode(value, type=NotificationTableValue)
        self._stage = NOTIFICATIONS.create_stage(self.state)

    def get_notifications(self, receiver="facilities"):
        return [it for it in self.outputs.notifications if it.receiver == receiver]

    def get_timeline(self, receiver="facilities"):
        return [
            (round((it.at - START_TIME) / 60, 1), it.reason)
            for it in self.get_notifications(receiver)
        ]
