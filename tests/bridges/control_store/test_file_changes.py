"""A worker applies only what changed in its site file."""

from pathlib import Path

import pytest
from sqlalchemy import update

from app.site_file import load_site_file
from bridges.control_store import flows, schema
from bridges.control_store.apply import apply_if_changed
from bridges.control_store.metrics import update_aliases
from bridges.control_store.rooms import delete_rooms, upsert_rooms
from bridges.control_store.sections import update_section
from bridges.control_store.sensors import assign_sensors
from domain.settings.stages import StageSettings
from domain.site.spec import RoomSpec, SiteSpec
from tests.app.api.harness import DEV_EUI, build_flow_body
from tests.bridges.control_store.sites import apply_document, build_full_site, export_document

RELEASED_DIGEST = "aee0075064d3c3a868cd2ff58edfbb1cee0e153bfc70ee53125673a4af1c0343"


def start_worker(store, site):
    return apply_if_changed(store, SiteSpec.model_validate(site), StageSettings())


def edit_room(store, **fields):
    with store.begin_write() as db:
        upsert_rooms(db, [RoomSpec(**fields)])


def test_changing_one_line_keeps_edits_to_other_entries(store):
    site = build_full_site()
    start_worker(store, site)
    with store.begin_write() as db:
        flows.update_flow(db, flows.list_flows(db)[0].id, is_active=False)
        assign_sensors(db, {DEV_EUI: 14})
        delete_rooms(db, [13])
        update_aliases(db, {"no": "co2"}, ["carbon_dioxide"])
    edited_export = export_document(store)

    assert start_worker(store, site | {"timezone": "Europe/Berlin"})
    assert export_document(store) == edited_export | {"timezone": "Europe/Berlin"}


def test_changed_field_keeps_edits_to_other_fields(store):
    start_worker(
        store, {"rooms": [{"id": 1, "name": "Lab", "parameters": {"a": 1, "b": 2, "c": 3}}]}
    )
    edit_room(store, id=1, name="Edited", tags=["lab"], parameters={"a": 5, "b": 6, "c": 7})
    start_worker(store, {"rooms": [{"id": 1, "name": "Lab", "parameters": {"a": 1, "b": 9}}]})
    assert export_document(store)["rooms"] == [
        {"id": 1, "name": "Edited", "tags": ["lab"], "parameters": {"a": 5, "b": 9}}
    ]


def test_changed_graph_does_not_reactivate_flow(store):
    start_worker(store, {"flows": [build_flow_body(id="air", rooms=[1])]})
    with store.begin_write() as db:
        flows.update_flow(db, flows.list_flows(db)[0].id, is_active=False)
    start_worker(store, {"flows": [build_flow_body({"threshold": 77}, id="air", rooms=[1])]})
    [flow] = export_document(store)["flows"]
    assert (flow["isActive"], flow["nodes"][1]["nodeConfig"]["threshold"]) == (False, 77)


def test_change_loaded_by_apply_is_not_applied_again(store):
    start_worker(store, {"rooms": [{"id": 1, "name": "First"}]})
    apply_document(store, {"rooms": [{"id": 1, "name": "Second"}]})
    edit_room(store, id=1, name="Edited")
    start_worker(store, {"rooms": [{"id": 1, "name": "Second"}, {"id": 2}]})
    assert export_document(store)["rooms"] == [{"id": 1, "name": "Edited"}, {"id": 2}]


def test_digest_stored_by_first_release_matches_unchanged_file(store):
    spec = load_site_file(Path(__file__).with_name("released_site.yaml"))
    edit_room(store, id=12, name="Edited")
    with store.begin_write() as db:
        db.execute(update(schema.site).values(given_file_digest=RELEASED_DIGEST))
    assert not apply_if_changed(store, spec, StageSettings())
    assert apply_if_changed(store, spec.model_copy(update={"timezone": "UTC"}), StageSettings())
    assert export_document(store)["rooms"] == [{"id": 12, "name": "Edited"}]


@pytest.mark.parametrize("load_file", [start_worker, apply_document])
def test_edited_planned_mute_replaces_its_previous_version(store, load_file):
    def build_mute(room_id, year):
        return {"rooms": [room_id], "until": f"{year}-01-01T00:00:00Z"}

    rooms = [{"id": 1}, {"id": 2}]
    load_file(store, {"rooms": rooms, "mutes": [build_mute(1, 2100)]})
    with store.begin_write() as db:
        update_section(db, "mute", {"added through the API": build_mute(2, 2100)})
    load_file(store, {"rooms": rooms, "mutes": [build_mute(1, 2099)]})
    assert export_document(store)["mutes"] == [build_mute(2, 2100), build_mute(1, 2099)]

    apply_document(store, {"mutes": [build_mute(1, 2101)]})
    assert len(export_document(store)["mutes"]) == 3
