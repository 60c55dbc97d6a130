"""Rules, coverage, holidays and factory limits, in Chromium against the demo."""

import re

from playwright.sync_api import expect

from tests.app.console.locators import (
    find_button,
    find_field,
    find_link,
    find_region,
    find_row,
    submit_dialog,
)


def test_rule_form_previews_rooms_backtests_and_closes_coverage_gap(page, site):
    page.allow_failed_requests = True
    room = site.add_room("Kiln room", pm10=31)
    site.send_json("PUT", f"site/rooms/{room.id}", {"name": "Kiln room", "tags": ["kiln"]})
    page.goto("/#/setup/rules")
    unwatched_rooms = find_region(page, "Coverage").get_by_text("No rule watches")
    unwatched_rooms.wait_for()
    for expand_button in unwatched_rooms.get_by_role("button").all():
        expand_button.click()
    expect(unwatched_rooms).to_contain_text("Kiln room")
    find_link(page, "New rule").press("Enter")
    preview = page.get_by_role("status", name="Preview")
    find_field(page, "Metric").select_option(label="A formula…")
    find_field(page, "Formula").fill("pm1O > 3")
    expect(preview).to_contain_text(re.compile("Condition.*did you mean"))
    find_field(page, "Metric").select_option("pm10")
    find_field(page, "Limit (µg/m³)").fill("22,5")
    find_field(page, "Rooms with these tags").fill("Kiln")
    find_field(page, "Title").fill("Kiln dust")
    expect(preview).to_have_text("Matches 1 roomKiln room")
    find_button(page, "Run backtest").click()
    expect(find_region(page, "Backtest")).to_contain_text("Would have fired 1 time")
    page.get_by_role("group", name="Alerts").get_by_role("button").click()
    expect(page.get_by_role("main")).to_contain_text("is > 22.5")

    find_field(page, "Title").press("Enter")
    expect(find_row(page, "Kiln dust")).to_contain_text("PM10 is above 22.5 µg/m³")
    expect(find_region(page, "Coverage")).not_to_contain_text("Kiln room")
    rule = site.get_json("site/rules/kiln-dust")
    assert (rule["when"], rule["roomTags"]) == (["pm10 > 22.5"], ["kiln"])
    site.send_json("DELETE", "site/rules/kiln-dust")


def test_rule_draft_survives_concurrent_change_and_deletion(page, site):
    page.allow_failed_requests = True
    rule = {
        "id": "vault",
        "title": "Vault",
        "roomTags": ["vault"],
        "when": ["door == 1", "abs(temperature - limit) > 2"],
        "for": "10m",
        "parameters": {"limit": 18.5},
        "alertType": "VENTILATION_RECOMMEND",
        "schedules": [{"dayOfWeek": "HOLIDAY", "startTime": "00:00", "endTime": "24:00"}],
    }
    stored_rule = site.send_json("POST", "site/rules", rule)
    page.goto("/#/rules/edit/vault")
    find_field(page, "Title").fill("Vault drift")
    site.send_json("PUT", "site/rules/vault", rule | {"for": "20m"})
    find_button(page, "Save").click()
    expect(find_button(page, "Overwrite their change")).to_be_visible()
    assert site.get_json("site/rules/vault")["for"] == "20m"

    site.send_json("DELETE", "site/rules/vault")
    find_button(page, "Overwrite their change").click()
    find_button(page, "Save as a new rule").click()
    find_button(find_row(page, "Vault drift"), "Switch off").click()
    expect(find_button(find_row(page, "Vault drift"), "Switch on")).to_be_visible()
    saved_rule = site.get_json("site/rules/vault-drift")
    changed_keys = {key for key in stored_rule if saved_rule[key] != stored_rule[key]}
    assert changed_keys == {"id", "title", "isActive", "version"}
    site.send_json("DELETE", "site/rules/vault-drift")


def test_every_rule_template_is_valid(page, site):
    page.goto("/#/setup/rules")
    rules = page.evaluate(
        "import('./console/rules/templates.js').then((it) => it.RULE_TEMPLATES.map((t) => t.rule))"
    )
    assert rules
    for rule in rules:
        assert site.send_json("POST", "site/preview-rule", rule)["errors"] == []


def test_time_zone_and_holidays_are_saved(page, site):
    original_settings = site.get_json("site/settings")
    page.goto("/#/setup/settings")
    find_button(page, "Change the time zone").press("Enter")
    find_field(page, "Time zone").select_option("Europe/Berlin")
    submit_dialog(page, "Save")
    expect(page.get_by_role("main")).to_contain_text("time zone Europe/Berlin")
    find_button(page, "Change the holidays").click()
    find_field(page, "Public holidays of").select_option(label="Germany")
    find_field(page, "State or region").select_option("BY")
    find_button(page, "Add holiday").click()
    find_field(page, "Date").last.fill("2031-03-04")
    submit_dialog(page, "Save")
    expect(page.get_by_role("main")).to_contain_text(re.compile("Germany, BY.*(Dec 25|Oct 3)"))
    assert "2031-03-04" in site.get_json("site/settings")["holidays"]["dates"]
    site.send_json("PATCH", "site/settings", original_settings)


def test_factory_limits_are_validated_in_form_labels(page, site):
    page.goto("/#/setup/factories")
    find_button(page, "Add a factory").press("Enter")
    find_field(page, "Factory id").fill("foundry")
    temperature = page.get_by_role("group", name="Temperature")
    find_field(temperature, "Loses points above").fill("45,5")
    find_field(temperature, "Warning above").fill("40")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("must be less than “Warning above”")
    find_field(temperature, "Warning above").fill("55")
    page.keyboard.press("Enter")
    expect(find_row(page, "foundry")).to_contain_text("warning above 55 °C")
    limits_path = "site/factories/foundry/limits"
    assert site.get_json(limits_path) == {"temperature": {"highFrom": 45.5, "highTo": 55}}
    site.send_json("DELETE", limits_path)
