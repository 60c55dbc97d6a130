"""The first-run guide, from an empty site to a notification, against a real worker."""

import json

import pytest
from playwright.sync_api import expect

from app.simulation.uplinks import SimulatedMessage
from tests.app.console.locators import find_button, find_field, find_row, submit_dialog
from tests.app.console.site import SiteClient
from tests.app.worker.stack import WorkerStack, publish_messages
from tests.servers import MosquittoServer
from tests.support.polling import wait_until
from tests.support.receivers import SmtpReceiver

RECIPIENT = "facilities@example.org"


@pytest.fixture
def site(tmp_path, kafka, start_server):
    with WorkerStack(tmp_path, {}, kafka) as stack:
        worker = stack.create_worker().start()
        site = SiteClient(f"http://127.0.0.1:{worker.port}", start_server(MosquittoServer()))
        with site.http:
            yield site


def publish_leak_state(site, is_wet):
    payload = json.dumps({"water_leak": is_wet}).encode()
    publish_messages(site.broker, [SimulatedMessage("zigbee2mqtt/cellar/drain", payload)])


def add_email_receiver(page, smtp):
    find_button(page, "Add a receiver").click()
    for label, text in {
        "Name": "facilities",
        "Send to": RECIPIENT,
        "Send from": "sitewatch@example.org",
        "Mail server": "127.0.0.1",
        "Port": str(smtp.port),
    }.items():
        find_field(page, label).fill(text)
    find_field(page, "Encryption").select_option("insecure")
    submit_dialog(page, "Save")


def test_guide_leads_from_empty_site_to_leak_notification(page, site):
    page.goto("/#/setup/guide")
    done_badges = page.get_by_role("list", name="Steps").get_by_text("Done")
    find_button(page, "Add a broker").press("Enter")
    expect(done_badges).to_have_count(0)
    find_field(page, "Address").fill(site.broker.url)
    submit_dialog(page, "Connect")
    expect(done_badges).to_have_count(1)
    find_button(page, "Add an input").press("Enter")
    submit_dialog(page, "Save")
    expect(find_row(page, "Zigbee2MQTT")).to_be_visible()

    find_button(page, "Next step").press("Enter")
    wait_until(lambda: publish_leak_state(site, False) or site.get_json("site/sensors"), 60)
    expect(find_row(page, "cellar/drain")).to_contain_text("Leak Dry")

    find_button(page, "Next step").press("Enter")
    find_button(page, "Assign").press("Enter")
    find_field(page, "Name of the new room").fill("Cellar")
    page.keyboard.press("Enter")
    expect(done_badges).to_have_count(3)

    find_button(page, "Next step").press("Enter")
    template = page.get_by_role("article", name="Water leak")
    expect(template).to_contain_text("Fits 1 sensor")
    find_button(template, "Add for every room").press("Enter")
    expect(done_badges).to_have_count(4)

    find_button(page, "Next step").press("Enter")
    with SmtpReceiver() as smtp:
        add_email_receiver(page, smtp)
        expect(page.get_by_role("list", name="Steps")).to_contain_text("No test sent")
        expect(done_badges).to_have_count(4)
        find_button(page, "Send a test").click()
        expect(find_row(page, "facilities")).to_contain_text("Test message sent")
        assert any("test" in subject.lower() for subject in smtp.get_subjects(RECIPIENT))
        expect(done_badges).to_have_count(5)
        wait_until(
            lambda: (
                publish_leak_state(site, True)
                or any("Water leak" in subject for subject in smtp.get_subjects(RECIPIENT))
            ),
            60,
        )
