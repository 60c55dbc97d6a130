"""One broker that delivers the sensors of two buildings."""

from tests.app.api.harness import build_broker_body, build_readings

DEV_EUIS = ["a1b2c3d4e5f60001", "a1b2c3d4e5f60002"]
SENSORS_PATH = "/api/processing/sensors"


async def test_sensor_is_listed_in_building_of_its_room(api, mosquitto):
    await api.send_json("POST", "/api/processing/mqtt", build_broker_body(mosquitto.url))
    await api.register_sensors(*(build_readings(it, source=1, co2=500.0) for it in DEV_EUIS))
    for building_id, dev_eui in enumerate(DEV_EUIS, 1):
        room = {"name": "Lab", "buildingId": building_id}
        await api.send_json("PUT", f"/api/site/rooms/{building_id}0", room)
        assignment = {"devEui": dev_eui, "buildingId": building_id, "roomId": building_id * 10}
        await api.send_json("PATCH", f"{SENSORS_PATH}/rooms", [assignment])

    for building_id, dev_eui in enumerate(DEV_EUIS, 1):
        for suffix in ("", f"/rooms/{building_id}0"):
            entries = await api.get_json(f"{SENSORS_PATH}/buildings/{building_id}{suffix}")
            assert [entry["devEui"] for entry in entries] == [dev_eui]
