"""Writes a fixture for the current schema: `python -m tests.bridges.control_store.formats.make`.

Run it once for each new migration. The files of earlier versions never change.
"""

import asyncio
import json
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from bridges.control_store.database import SCHEMA_VERSION
from tests.app.api.harness import DEV_EUI, build_alarm, build_readings, run_api
from tests.bridges.control_store.sites import apply_document, build_full_site, export_document

API_PATHS = (
    "/api/site/rooms",
    "/api/site/sensors",
    "/api/site/flows",
    "/api/site/alarms",
    "/api/site/mutes",
    "/api/processing/mqtt/building/2",
    "/api/rule/rooms/12/flows/5",
    "/api/rule/rooms/12/flows/5/schedules",
    "/api/rule/templates",
)


async def write_dump(data_directory):
    async with run_api(data=data_directory) as api:
        apply_document(api.services.store, build_full_site())
        await api.register_sensors(
            build_readings(source=1, co2=800.0), build_readings("00000000000000b2", door=1.0)
        )
        await api.store_alarms(
            build_alarm("open", flow_id="stale-air", dev_eui=DEV_EUI, trace=[{"value": 1200.0}]),
            build_alarm(
                "cleared", 20.0, 10.0, type="FACTORY_RISK", room_id=None, factory_id="factory-a"
            ),
        )
        await api.send_json("POST", "/api/site/alarms/open/acknowledge")
        for subject in ("rooms/13", f"sensors/{DEV_EUI}"):
            await api.send_json(
                "PUT", f"/api/site/mutes/{subject}", {"until": "2999-01-01T00:00:00Z"}
            )
        await api.refresh_site()
        expected = {
            "export": export_document(api.services.store),
            "answers": {path: await api.get_json(path) for path in API_PATHS},
        }
    fixture_path = Path(__file__).with_name(SCHEMA_VERSION)
    with (
        closing(sqlite3.connect(data_directory / "control.db")) as db,
        fixture_path.with_suffix(".sql").open("x", encoding="utf-8") as dump,
    ):
        dump.writelines(f"{statement}\n" for statement in db.iterdump())
    fixture_path.with_suffix(".json").write_text(json.dumps(expected, indent=1) + "\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        asyncio.run(write_dump(Path(directory)))
