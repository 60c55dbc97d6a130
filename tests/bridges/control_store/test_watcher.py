"""`SiteWatcher` snapshots."""

from dataclasses import fields

import pytest
from sqlalchemy import update

from bridges.common.monitor import HealthMonitor
from bridges.control_store import schema
from bridges.control_store.statements import increment_revision
from bridges.control_store.watcher import SiteWatcher
from domain.errors import InputError
from domain.settings.stages import StageSettings
from domain.site.spec import SiteSpec, compile_site
from tests.app.api.harness import build_flow_body
from tests.bridges.control_store.sites import apply_document, build_full_site


async def test_snapshot_equals_compiled_site_file(store, monkeypatch):
    monkeypatch.setenv("TEST_PASSWORD", "s3cret")
    watcher = SiteWatcher(store, StageSettings(), HealthMonitor())
    await watcher.refresh()
    apply_document(store, build_full_site())
    await watcher.refresh()
    expected_site = compile_site(
        SiteSpec(**build_full_site()), StageSettings(), {"TEST_PASSWORD": "s3cret"}
    )
    for name in {field.name for field in fields(expected_site)} - {"flows"}:
        assert getattr(watcher(), name) == getattr(expected_site, name), name

    def summarize_flows(site):
        return {
            room_id: [(flow.id, flow.schedule_intervals, flow.conditions) for flow in flows]
            for room_id, flows in site.flows.items()
        }

    assert summarize_flows(watcher()) == summarize_flows(expected_site) != {}


@pytest.fixture
async def watcher_and_monitor(store):
    apply_document(
        store, {"flows": [build_flow_body(id=f"f{room_id}", rooms=[room_id]) for room_id in (1, 2)]}
    )
    watcher = SiteWatcher(store, StageSettings(), monitor := HealthMonitor())
    await watcher.refresh()
    return watcher, monitor


async def test_unchanged_parts_keep_object_identity(store, watcher_and_monitor):
    watcher, _ = watcher_and_monitor
    old_site = watcher()
    await watcher.refresh()
    assert watcher() is old_site
    apply_document(store, {"flows": [build_flow_body(id="f1", rooms=[1], flowName="New")]})
    await watcher.refresh()
    assert watcher().flows[1][0].name == "New"
    assert watcher().flows[2][0] is old_site.flows[2][0] and watcher().rooms is old_site.rooms


async def test_corrupt_flow_is_reported_and_last_compiled_version_is_kept(
    store, watcher_and_monitor
):
    watcher, monitor = watcher_and_monitor
    old_site = watcher()
    with store.begin_write() as db:
        corrupt_graph = update(schema.flows).values(
            graph="{", revision=increment_revision(db, "flows")
        )
        db.execute(corrupt_graph.where(schema.flows.c.key == "f1"))
    await watcher.refresh()
    assert watcher().flows == old_site.flows and not monitor.components["flow:f1"].is_up
    apply_document(store, {"flows": [build_flow_body(id="f1", rooms=[1])]})
    await watcher.refresh()
    assert "flow:f1" not in monitor.components


async def test_metric_label_of_a_deactivated_flow_is_removed(store, watcher_and_monitor):
    watcher, monitor = watcher_and_monitor
    for flow_key in ("f1", "f2"):
        monitor.flow_failures.labels(flow_key).inc()
    apply_document(store, {"flows": [build_flow_body(id="f1", rooms=[1], isActive=False)]})
    await watcher.refresh()
    assert [
        monitor.registry.get_sample_value("sitewatch_flow_failures_total", {"flow": flow_key})
        for flow_key in ("f1", "f2")
    ] == [None, 1]


async def test_older_revision_stops_the_watcher_and_is_not_loaded(store, watcher_and_monitor):
    watcher, _ = watcher_and_monitor
    old_site = watcher()
    with store.begin_write() as db:
        db.execute(update(schema.site).values(revision=1))
    with pytest.raises(InputError, match="went back from revision"):
        await watcher.run()
    assert watcher() is old_site


async def test_retagging_rebuilds_only_the_changed_room(store, watcher_and_monitor):
    watcher, _ = watcher_and_monitor
    old_rooms = watcher().rooms
    apply_document(store, {"rooms": [{"id": 1, "tags": ["lab"], "parameters": {"limit": 2}}]})
    await watcher.refresh()
    assert (watcher().rooms[1].tags, watcher().rooms[1].parameters) == ({"lab"}, {"limit": 2})
    assert watcher().rooms[2] is old_rooms[2]
