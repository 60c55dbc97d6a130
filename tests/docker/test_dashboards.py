"""Runs every dashboard's InfluxQL, as Grafana would send it, on points that the sinks write."""

import asyncio
import json
import re
import time
from pathlib import Path

import pytest
import yaml

from bridges.sinks.factory_influxdb import format_event_lines
from bridges.sinks.influxdb import InfluxAlarmSink, InfluxReadingSink
from bridges.sinks.line_protocol import format_anomaly_line, format_reading_lines
from bridges.sinks.settings import InfluxSettings
from domain.metrics import METRICS
from domain.records.alarms import AlarmRecord
from domain.records.readings import AnomalyDocument, DeviceMetadata, SensorReadings
from domain.site.snapshot import RoomConfig, SensorConfig, Site
from domain.times import parse_time
from tests.bridges.sinks.support import deliver_records
from tests.topologies.factory.support import FactoryHarness

GRAFANA_DIRECTORY = Path(__file__).parents[2] / "docker" / "grafana"
DASHBOARDS = {
    path.stem: json.loads(path.read_text(encoding="utf-8"))
    for path in sorted((GRAFANA_DIRECTORY / "dashboards").glob("*.json"))
}
ROOM_ID_BY_DEV_EUI = {"a1b2c3d4e5f60001": 1, "a1b2c3d4e5f60002": 12, "a1b2c3d4e5f60003": None}
ROOM_NAME, SENSOR_NAME = 'Lab "1", C:\\', "<b>Freezer</b> 냉동고"
SITE = Site(
    rooms={1: RoomConfig(1, ROOM_NAME)},
    sensors={"a1b2c3d4e5f60001": SensorConfig(SENSOR_NAME)},
)
MACROS = {"timeFilter": "time >= now() - 6h AND time <= now()", "__interval": "1m"}


def get_variables(dashboard):
    return dashboard.get("templating", {}).get("list", [])


def iter_panels(parent):
    for panel in parent.get("panels", []):
        yield panel
        yield from iter_panels(panel)  # a collapsed row contains nested panels


def iter_targets(dashboard):
    """Yield each query's panel, data source and definition."""
    for panel in iter_panels(dashboard):
        for target in panel.get("targets", []):
            yield panel, target.get("datasource") or panel["datasource"], target


INFLUX_PANELS = [
    pytest.param(name, panel, id=f"{name}: {panel['title']}")
    for name, dashboard in DASHBOARDS.items()
    for panel in iter_panels(dashboard)
    if panel.get("targets") and panel["datasource"]["type"] == "influxdb"
]


def generate_sensor_lines(timestamp):
    settings = InfluxSettings()
    for dev_eui, room_id in ROOM_ID_BY_DEV_EUI.items():
        device = DeviceMetadata(name='Air, "east" 공기', application_id="app-1", location="lab")
        values = dict.fromkeys(METRICS, float(room_id or 0))
        readings = SensorReadings(
            dev_eui, room_id, device, timestamp, timestamp, 1, 0, 0, values, {}
        )
        yield format_reading_lines(readings, settings.measurement)
        anomaly = AnomalyDocument(
            "id", "co2", 70_000.0, dev_eui, "OUT_OF_RANGE", timestamp, room_id
        )
        yield format_anomaly_line(anomaly, settings.anomaly_measurement)


def generate_factory_lines(timestamp):
    harness = FactoryHarness(start=timestamp)
    harness.send_both_states(0)
    for event in harness.outputs.factory_events:
        yield from format_event_lines(event)


async def write_labels(settings, now):
    """Write names and alarms through the sinks."""
    device = DeviceMetadata(name="air")
    await deliver_records(
        InfluxReadingSink(settings, lambda: SITE),
        *(
            SensorReadings(dev_eui, room_id, device, now, now, 1, 0, 0, {"snr": 1.0}, {})
            for dev_eui, room_id in ROOM_ID_BY_DEV_EUI.items()
        ),
    )
    fields = {"id": "a", "type": "SENSOR_SILENT", "title": "Silent", "opened_at": now - 600}
    subject = {"room_id": 1, "dev_eui": "a1b2c3d4e5f60001"}
    opening = AlarmRecord(state="open", at=now - 600, **fields, **subject)
    await deliver_records(
        InfluxAlarmSink(settings, lambda: SITE),
        opening,
        AlarmRecord(state="cleared", at=now - 60, **fields, **subject),
        opening,
        AlarmRecord(state="open", at=now - 600, **fields, factory_id="factory-a"),
    )


@pytest.fixture(scope="module")
def run_query(influxdb):
    bucket = influxdb.create_bucket()
    now = time.time()
    timestamps = [now - 60 * minutes for minutes in range(90, 0, -10)]
    influxdb.write(
        bucket,
        "\n".join(line for timestamp in timestamps for line in generate_sensor_lines(timestamp)),
        "ms",
    )
    influxdb.write(bucket, "\n".join(generate_factory_lines(now)), "ms")
    asyncio.run(write_labels(InfluxSettings(url=influxdb.url, bucket=bucket), int(now)))
    return lambda influxql: influxdb.query(bucket, influxql)


def substitute_variables(influxql, values):
    return re.sub(
        r"\$\{(\w+)(?::\w+)?\}|\$(\w+)", lambda match: values[match[1] or match[2]], influxql
    )


def resolve_variables(dashboard, run_query, *, select_all):
    """Return each variable's value: its All option if `select_all`, otherwise its first option."""
    values = dict(MACROS)
    for variable in get_variables(dashboard):
        source = variable["query"]
        influxql = substitute_variables(
            source if isinstance(source, str) else source["query"], values
        )
        pattern = variable.get("regex", "/(?<value>.*)/").strip("/").replace("(?<", "(?P<")
        options = [
            re.escape(re.match(pattern, row.get("last") or row["value"])["value"]).replace(
                r"\-", "-"
            )
            for row in run_query(influxql)
        ]
        assert options, f"${variable['name']} has no options: {influxql}"
        if select_all and variable.get("includeAll"):
            values[variable["name"]] = variable.get("allValue") or f"({'|'.join(options)})"
        else:
            values[variable["name"]] = options[0]
    return values


@pytest.mark.parametrize("select_all", [True, False], ids=["all", "one"])
@pytest.mark.parametrize(("name", "panel"), INFLUX_PANELS)
def test_panel_queries_return_referenced_columns_and_a_name_for_each_row(
    run_query, name, panel, select_all
):
    values = resolve_variables(DASHBOARDS[name], run_query, select_all=select_all)
    rows_by_query = {}
    for target in panel["targets"]:
        assert target["rawQuery"]
        rows = run_query(substitute_variables(target["query"], values))
        assert rows
        assert set(re.findall(r"\$tag_(\w+)", target.get("alias", ""))) <= rows[0].keys()
        rows_by_query[target["refId"]] = rows

    referenced_columns = set(re.findall(r"__field\.labels\.(\w+)", json.dumps(panel)))
    for transformation in panel.get("transformations", []):
        options = transformation["options"]
        referenced_columns.update(options.get("renameByName", {}), options.get("fields", []))
    columns = {column for rows in rows_by_query.values() for column in rows[0]}
    assert referenced_columns - {"Time"} <= columns
    if names := rows_by_query.get("Names"):
        # Grafana's `merge` joins on the columns that both queries have.
        keys = (names[0].keys() & rows_by_query["A"][0].keys()) - {"time"}
        assert keys and keys <= {"dev_eui", "room_id"}
        named_ids = [[row[key] for key in keys] for row in names]
        for row in rows_by_query["A"]:
            assert named_ids.count([row[key] or "" for key in keys]) == 1


def test_variables_offer_configured_names_and_fall_back_to_device_names(run_query):
    def list_options(dashboard_name):
        query = get_variables(DASHBOARDS[dashboard_name])[0]["query"]
        return [row["last"].partition("\t")[2] for row in run_query(query)]

    assert list_options("rooms") == [ROOM_NAME, "Room 12"]
    assert list_options("sensors") == [SENSOR_NAME, "air", "air"]


@pytest.mark.parametrize("name", ["rooms", "sensors", "anomalies", "factories"])
def test_alarm_is_one_annotation_with_escaped_text(run_query, name):
    [annotation] = DASHBOARDS[name]["annotations"]["list"]
    target = annotation["target"]
    values = resolve_variables(DASHBOARDS[name], run_query, select_all=True)
    [row] = run_query(substitute_variables(target["query"], values))
    assert row[target["tagsColumn"]] == "warning"
    if name == "factories":
        assert (row[target["textColumn"]], row[target["timeEndColumn"]]) == (
            "Silent, factory-a",
            None,
        )
    else:
        assert row[target["textColumn"]].endswith("&lt;b&gt;Freezer&lt;/b&gt; 냉동고")
        assert row[target["timeEndColumn"]] == (parse_time(row["time"]) + 540) * 1000


def test_room_variable_filters_rows(run_query):
    (panel,) = (panel for panel in iter_panels(DASHBOARDS["rooms"]) if panel["title"] == "CO2")
    rows = run_query(substitute_variables(panel["targets"][0]["query"], MACROS | {"room": "1"}))
    assert {(row["room_id"], row["mean"]) for row in rows} == {("1", 1)}


@pytest.mark.parametrize("name", DASHBOARDS)
def test_dashboard_uses_only_provisioned_data_sources(name):
    provisioning = GRAFANA_DIRECTORY / "provisioning" / "datasources" / "sitewatch.yaml"
    provisioned = yaml.safe_load(provisioning.read_text())["datasources"]
    used_sources = [source for _, source, _ in iter_targets(DASHBOARDS[name])]
    used_sources += [
        variable["datasource"]
        for variable in get_variables(DASHBOARDS[name])
        if variable["type"] == "query"
    ]

    assert used_sources
    assert {(source["type"], source["uid"]) for source in used_sources} <= {
        (source["type"], source["uid"]) for source in provisioned
    }


def test_dashboard_uids_are_unique():
    assert len({dashboard["uid"] for dashboard in DASHBOARDS.values()}) == len(DASHBOARDS)
