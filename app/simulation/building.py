"""A simulated building whose air quality depends on room occupancy."""

import math
import random
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from app.simulation.uplinks import ENVELOPE_FORMATS, SimulatedMessage, build_uplink

_OUTDOOR_CO2 = 420.0
_FAULTY_CO2 = 65535


@dataclass
class SimulatedRoom:
    """The parameters and current state of one room."""

    id: int
    name: str
    seat_count: int
    volume_m3: float
    air_changes_per_hour: float
    cycle_minutes: float
    """Length of the occupancy cycle. The room is occupied during the first half."""
    has_door: bool = False
    fault_start_minute: int | None = None
    """Offset in each 4-hour period from which the CO2 sensor reports 65535 for 20 minutes."""
    battery: float = 92.0
    co2: float = field(default=520.0, init=False)
    temperature: float = field(default=21.0, init=False)
    door_open: bool | None = field(default=None, init=False)

    @property
    def air_sensor(self) -> str:
        return f"0a1b2cfffe10{self.id:04d}"

    @property
    def door_sensor(self) -> str:
        return f"0a1b2cfffe20{self.id:04d}"

    @property
    def sensors(self) -> list[str]:
        return [self.air_sensor, self.door_sensor] if self.has_door else [self.air_sensor]


class SimulatedBuilding:
    """Generates uplinks for `rooms` (default: five rooms), deterministically for a `seed`."""

    def __init__(self, seed: int = 0, rooms: list[SimulatedRoom] | None = None) -> None:
        self.rooms = rooms or [
            SimulatedRoom(101, "Meeting room", 10, 70, 1.2, 170, has_door=True),
            SimulatedRoom(102, "Open office", 22, 520, 2.0, 480),
            SimulatedRoom(103, "Classroom", 24, 190, 2.4, 230, has_door=True),
            SimulatedRoom(104, "Library", 7, 380, 1.5, 400, battery=41),
            SimulatedRoom(105, "Workshop", 4, 160, 2.5, 300, fault_start_minute=60),
        ]
        self._random = random.Random(seed)
        self._elapsed_minutes = 0.0
        self._frame_counter = 0

    def simulate_step(self, minutes: float, timestamp: float) -> Iterator[SimulatedMessage]:
        """Advance the simulation by `minutes` and yield the uplinks measured at `timestamp`."""
        self._elapsed_minutes += minutes
        self._frame_counter += 1
        for room_index, room in enumerate(self.rooms):
            cycle_minute = self._elapsed_minutes % room.cycle_minutes
            occupant_count = room.seat_count if cycle_minute < room.cycle_minutes / 2 else 0
            self._update_air(room, occupant_count, minutes)
            yield self._build_uplink(
                room.air_sensor,
                f"air-{room.id}",
                room_index,
                timestamp,
                self._sample_air(room, occupant_count),
            )
            door_open = cycle_minute < 4
            if room.has_door and door_open != room.door_open:
                room.door_open = door_open
                values = {"magnet_status": "open" if door_open else "close", "battery": 88}
                yield self._build_uplink(
                    room.door_sensor, f"door-{room.id}", room_index, timestamp, values
                )

    def _update_air(self, room: SimulatedRoom, occupant_count: int, minutes: float) -> None:
        # A seated person exhales about 18 litres of CO2 per hour.
        equilibrium_co2 = _OUTDOOR_CO2 + occupant_count * 18_000 / (
            room.volume_m3 * room.air_changes_per_hour
        )
        room.co2 += (equilibrium_co2 - room.co2) * -math.expm1(
            -room.air_changes_per_hour * minutes / 60
        )
        equilibrium_temperature = 20.5 + occupant_count * 25 / room.volume_m3
        room.temperature += (equilibrium_temperature - room.temperature) * -math.expm1(
            -minutes / 45
        )

    def _sample_air(self, room: SimulatedRoom, occupant_count: int) -> dict[str, Any]:
        noise = self._random.gauss
        is_faulty = (
            room.fault_start_minute is not None
            and 0 <= self._elapsed_minutes % 240 - room.fault_start_minute < 20
        )
        return {
            "temperature": round(room.temperature + noise(0, 0.06), 1),
            "humidity": round(36 + (room.co2 - _OUTDOOR_CO2) / 110 + noise(0, 0.3), 1),
            "co2": _FAULTY_CO2 if is_faulty else round(room.co2 + noise(0, 7)),
            "illumination": round(430 + noise(0, 10)) if occupant_count else 0,
            "battery": round(room.battery),
        }

    def _build_uplink(
        self, dev_eui: str, name: str, room_index: int, measured_at: float, values: dict[str, Any]
    ) -> SimulatedMessage:
        return build_uplink(
            *(dev_eui, measured_at, values),
            counter=self._frame_counter,
            name=name,
            envelope=ENVELOPE_FORMATS[room_index % len(ENVELOPE_FORMATS)],
            rssi=round(-70 - 8 * (room_index % 5) + self._random.gauss(0, 2)),
            snr=round(9 - 2 * (room_index % 5) + self._random.gauss(0, 0.7), 1),
        )
