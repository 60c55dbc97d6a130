"""Applying and exporting site files."""

import pytest
import yaml

from app.site_file import load_site_file
from bridges.control_store.apply import apply_if_changed
from bridges.control_store.brokers import read_brokers
from bridges.control_store.database import ConflictError
from bridges.control_store.flows import list_templates, read_flows
from domain.settings.flows import FlowSettings
from domain.settings.stages import StageSettings
from domain.site.spec import SiteSpec
from tests.app.api.harness import DEV_EUI, build_flow_body
from tests.bridges.control_store.sites import apply_document, build_full_site, export_document


def list_changes(result):
    return [change[:3] for change in result.changes]


def test_reapplying_site_or_its_export_changes_nothing(store, tmp_path):
    assert apply_document(store, build_full_site()).changes
    assert apply_document(store, build_full_site(), prune=True) == ([], [], [])
    (tmp_path / "site.yaml").write_text(yaml.safe_dump(export_document(store)))
    assert not apply_document(store, load_site_file(tmp_path / "site.yaml"), prune=True).changes


def test_dry_run_reports_changes_without_writing(store):
    empty_export, dry_run_result = (
        export_document(store),
        apply_document(store, build_full_site(), dry_run=True),
    )
    assert export_document(store) == empty_export
    assert apply_document(store, build_full_site()) == dry_run_result
    full_export = export_document(store)
    assert (
        apply_document(store, {}, prune=True, dry_run=True).changes
        and export_document(store) == full_export
    )


def test_entries_are_deleted_only_with_prune(store):
    empty_export = export_document(store)
    apply_document(store, build_full_site())
    full_export, result = export_document(store), apply_document(store, {})
    assert not result.changes and export_document(store) == full_export
    prune_result = apply_document(store, {}, prune=True)
    assert prune_result.changes[1:] == result.unpruned and export_document(store) == empty_export
    with store.begin_read() as db:
        assert len(list_templates(db)) == 8


def test_renamed_flow_keeps_id_and_schedules(store):
    def read_flow_ids():
        with store.begin_read() as db:
            return [(flow.row.id, flow.schedules) for flow in read_flows(db)]

    apply_document(store, site := build_full_site())
    before = read_flow_ids()
    site["flows"][0]["flowName"] = "Stuffy"
    site["rooms"][1]["sensors"] = [site["rooms"][0]["sensors"].pop(0)]
    assert list_changes(apply_document(store, site)) == [
        ("change", "assignment", DEV_EUI),
        ("change", "flow", "stale-air"),
    ]
    assert read_flow_ids() == before


def test_conflicting_site_file_is_rolled_back(store):
    apply_document(store, build_full_site())
    before, one_flow_limit = (
        export_document(store),
        StageSettings(flows=FlowSettings(max_active_flows=1)),
    )
    with pytest.raises(ConflictError, match="room 12 has over 1 active flows"):
        apply_document(
            store,
            {"timezone": "UTC", "flows": [build_flow_body(id="more", rooms=[12])]},
            one_flow_limit,
        )
    with pytest.raises(ConflictError, match="removes the metric radon"):
        apply_document(store, {"aliases": {"no": "co2"}})
    assert export_document(store) == before


def test_password_is_omitted_from_diff_and_export_and_kept_on_reapply(store):
    broker = {"brokerUrl": "tcp://one.invalid", "username": "me"}
    for password in ("s3cret-1", "s3cret-2"):
        result = apply_document(store, {"brokers": [broker | {"password": password}]})
        assert result.changes and "s3cret" not in repr((result, export_document(store)))
    assert not apply_document(store, export_document(store)).changes
    with store.begin_read() as db:
        assert read_brokers(db)[1].spec.password == "s3cret-2"


def test_restart_with_unchanged_site_file_keeps_edits(store):
    def apply_worker_site(name):
        apply_if_changed(store, SiteSpec(rooms=[{"id": 1, "name": name}]), StageSettings())
        return export_document(store)["rooms"][0]["name"]

    assert apply_worker_site("First") == "First"
    apply_document(store, {"rooms": [{"id": 1, "name": "Edited"}]})
    assert apply_worker_site("First") == "Edited"
    assert apply_worker_site("Second") == "Second"
    assert apply_worker_site("First") == "First"
