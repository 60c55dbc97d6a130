"""The Apprise channel, against an SMTP server and an HTTP receiver on loopback."""

import asyncio
import logging
import subprocess
import sys

import pytest
from click.testing import CliRunner

from app.cli.main import main
from bridges.notifications.apprise_channel import AppriseChannel, create_service
from bridges.notifications.channel import DeliveryError
from tests.servers import find_free_port
from tests.support.notifications import build_alarm, build_notification
from tests.support.receivers import HttpReceiver, SmtpReceiver


async def send_message(url, notification=None):
    channel = AppriseChannel(url, 60)
    try:
        return await channel.send_notification(notification or build_notification())
    finally:
        await channel.close()


async def test_users_text_stays_text_in_mail():
    alarm = build_alarm(title="냉동고\r\nBcc: other@example.org")
    with SmtpReceiver() as smtp:
        await send_message(
            smtp.get_url("a@example.org"), build_notification(alarm, text="<b>&</b>")
        )
    (message,) = smtp.messages
    assert message["Subject"] == "Alarm (warning): 냉동고 Bcc: other@example.org"
    assert message["Bcc"] is None
    assert message.get_content_type() == "text/plain"
    assert message.get_content().splitlines() == ["<b>&</b>", "http://localhost:6066/#/alarms?id=a"]


async def test_rejected_address_does_not_repeat_the_mail_for_the_others():
    with SmtpReceiver() as smtp:
        rejection = await send_message(smtp.get_url("a@example.org", "unknown@example.org"))
    assert rejection.startswith("address 2 of 2: ")
    assert [message["To"] for message in smtp.messages] == ["a@example.org"]


async def test_failure_names_its_cause_and_no_part_of_the_url(caplog):
    caplog.set_level(logging.DEBUG)
    with HttpReceiver() as http, SmtpReceiver() as smtp:
        http.status = 429
        for url, cause in (
            (f"json://{http.address}/very-secret", "HTTP 429"),
            (f"ntfy://{http.address}/very-secret?mode=private", "HTTP 429"),
            (f"json://127.0.0.1:{find_free_port()}/very-secret", "connection refused"),
            (smtp.get_url("unknown-very-secret@example.org"), "SMTP 550"),
        ):
            with pytest.raises(DeliveryError, match=f"^{cause}$"):
                await send_message(url)
    # caplog also captures loggers that do not propagate, and the SMTP server's.
    own_records = [it for it in caplog.records if it.name not in ("mail.log", "apprise")]
    assert not logging.getLogger("apprise").propagate
    assert not [it for it in own_records if "very-secret" in it.getMessage()]


def test_notify_test_command_reports_success_or_the_cause(tmp_path):
    site_file = tmp_path / "site.yaml"
    site_file.write_text('notifications: {receivers: {facilities: {url: "${FACILITIES_URL}"}}}')

    def run_command(url):
        environment = {
            "SITEWATCH_SITE": str(site_file),
            "SITEWATCH_DATA": str(tmp_path),
            "FACILITIES_URL": url,
        }
        return CliRunner().invoke(main, ["notify", "test", "facilities"], env=environment)

    with SmtpReceiver() as smtp:
        assert run_command(smtp.get_url("a@example.org")).exit_code == 0
    assert smtp.get_subjects("a@example.org") == ["Test: sitewatch"]
    result = run_command(smtp.get_url("a@example.org"))
    assert result.exit_code == 1
    assert "did not reach facilities: connection refused" in result.stderr


async def test_hanging_service_times_out_and_delays_no_other(monkeypatch):
    with HttpReceiver() as http:
        hanging = asyncio.create_task(send_message(f"json://{http.address}/hang"))
        await send_message(f"json://{http.address}/other")
        assert len(http.requests) == 1 and not hanging.done()
        hanging.cancel()
        monkeypatch.setattr("bridges.notifications.apprise_channel.SEND_TIMEOUT_SECONDS", 0.1)
        with pytest.raises(DeliveryError, match="no answer"):
            await send_message(f"json://{http.address}/hang")


def test_ntfy_url_without_a_topic_is_refused():
    with pytest.raises(ValueError, match="mode=private"):
        create_service("ntfy://localhost")


def test_worker_does_not_import_apprise():
    code = "import sys, app.worker.faust_app, app.api.routes.notifications; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "bridges.notifications.apprise_channel" in modules and "apprise" not in modules
