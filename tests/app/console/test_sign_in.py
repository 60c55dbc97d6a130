"""Signing in and out, accounts, tokens and the audit log: locally, behind a gateway, with Core."""

import re
import time
from contextlib import asynccontextmanager

import aiohttp
import httpx
import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from anyio.from_thread import start_blocking_portal
from playwright.sync_api import expect

from bridges.control_store import accounts
from bridges.control_store.credentials import issue_setup_code
from tests.app.api.harness import build_alarm, run_fake_core
from tests.app.console.api_server import run_api_server
from tests.app.console.locators import (
    find_button,
    find_field,
    find_link,
    find_region,
    find_row,
    submit_dialog,
)

PASSWORD = "correct horse"


@asynccontextmanager
async def run_gateway(upstream_url, user_headers):
    """Yield the URL of a reverse proxy that replaces the caller's headers with `user_headers`."""

    async def forward_request(request):
        headers = request.headers.copy()
        headers.update(user_headers)
        url, body = f"{upstream_url}{request.raw_path}", await request.read()
        async with session.request(request.method, url, headers=headers, data=body) as response:
            content = await response.read()
        return web.Response(status=response.status, headers=response.headers, body=content)

    async with (
        aiohttp.ClientSession(auto_decompress=False) as session,
        RawTestServer(forward_request) as server,
    ):
        yield f"http://{server.host}:{server.port}"


def add_rooms_with_alarms(site):
    for room_id, name in {12: "Lab", 13: "Hall"}.items():
        site.send_json("PUT", f"site/rooms/{room_id}", {"name": name})
        site.store_alarms(build_alarm(name, time.time(), room_id=room_id, title=f"{name} is warm"))


def add_account(site, name, role):
    with site.services.store.begin_write() as db:
        accounts.add_account(db, name, role, accounts.hash_password(PASSWORD))


def sign_in(page, name, password=PASSWORD):
    dialog = page.get_by_role("dialog", name="Sign in")
    find_field(dialog, "Name").fill(name)
    find_field(dialog, "Password").fill(password)
    page.keyboard.press("Enter")


def fill_new_password(page, label="Password", password=PASSWORD):
    find_field(page, label).fill(password)
    find_field(page, "Repeat the password").fill(password)


class TestLocalAccounts:
    @pytest.fixture
    def site(self, tmp_path):
        with run_api_server(tmp_path) as site:
            add_rooms_with_alarms(site)
            yield site

    def test_owner_link_creates_an_account_that_signs_out_and_in(self, page, site):
        page.allow_failed_requests = True
        with site.services.store.begin_write() as db:
            code = issue_setup_code(db)
        page.goto(f"/#/welcome/{code}")
        find_field(page, "Name").fill("manager")
        fill_new_password(page)
        find_button(page, "Create account").click()
        expect(find_link(page, "manager · Owner")).to_be_visible()
        assert "welcome" not in page.url

        page.reload()  # the CSRF token for signing out must be fetched again
        find_button(page, "Sign out").click()
        sign_in(page, "manager", "wrong")
        expect(page.get_by_role("alert")).to_have_text("Wrong name or password.")
        sign_in(page, "manager")
        expect(find_link(page, "manager · Owner")).to_be_visible()
        expect(page.get_by_role("dialog")).to_have_count(0)

    def test_owner_manages_accounts_and_tokens_and_reads_audit_log(self, page, site):
        page.allow_failed_requests = True
        page.goto("/#/accounts")
        find_field(page, "Name").fill("manager")
        fill_new_password(page)
        page.keyboard.press("Enter")
        find_button(page, "Add an account").click()
        find_field(page, "Name").fill("operator")
        fill_new_password(page)
        submit_dialog(page, "Save")
        find_button(find_row(page, "operator"), "Change role").click()
        find_field(page, "Role").select_option("Admin")
        submit_dialog(page, "Save")
        expect(find_row(page, "operator")).to_contain_text("Admin")
        page.on("dialog", lambda dialog: dialog.accept())
        find_button(find_row(page, "operator"), "Remove").click()
        expect(find_row(page, "operator")).to_have_count(0)

        find_link(page, "My account").click()
        find_button(page, "Change password").click()
        find_field(page, "Current password").fill(PASSWORD)
        fill_new_password(page, "New password", "battery staple")
        submit_dialog(page, "Save")
        find_button(page, "Create a token").click()
        find_field(page, "Name").fill("grafana")
        submit_dialog(page, "Create")
        headers = {"Authorization": f"Bearer {find_field(page, 'New token').input_value()}"}
        with httpx.Client(base_url=site.url, headers=headers, trust_env=False) as client:
            assert client.get("/api/site/rooms").status_code == 200
            find_button(page, "Revoke").click()
            expect(find_field(page, "New token")).to_have_count(0)
            assert client.get("/api/site/rooms").status_code == 401

        find_link(page, "Audit log").click()
        find_field(page, "User").select_option("manager")
        entry = page.locator(".audit-entry").filter(has_text="Add user operator")
        entry.locator("summary").press("Enter")
        expect(entry).to_contain_text(re.compile(r"manager.*\[redacted\]", re.DOTALL))

    def test_notification_link_opens_after_normal_user_signs_in(self, page, site):
        page.allow_failed_requests = True
        add_account(site, "manager", "OWNER")
        add_account(site, "operator", "NORMAL")
        page.goto("/#/alarms?id=Lab")
        sign_in(page, "operator")
        find_field(page, "Note (optional)").fill("On my way")
        page.context.clear_cookies()  # the session expires while the note is typed
        sign_in(page, "operator")
        find_button(page, "Acknowledge").click()
        expect(find_region(page, "Timeline")).to_contain_text("Acknowledged by operatorOn my way")
        expect(page.get_by_role("main").get_by_role("button")).to_have_text(["Acknowledge again"])
        expect(page.get_by_role("navigation", name="Main").get_by_role("link")).to_have_text(
            ["Overview", "Alarms", "Reports", "Accounts"]
        )

        statuses = []
        page.on("response", lambda response: statuses.append(response.status))
        find_link(page, "Lab").click()
        expect(find_region(page, "Readings")).to_contain_text("No readings in this period")
        page.goto("/#/notifications")
        find_link(page, "Go to the overview").click()
        expect(page.get_by_role("article", name="Hall")).to_contain_text("Hall is warm")
        assert 403 not in statuses


class TestGateway:
    @pytest.fixture
    def site(self, tmp_path):
        with run_api_server(tmp_path, api={"gateways": "127.0.0.1"}) as site:
            add_rooms_with_alarms(site)
            gateway = run_gateway(site.url, {"X-User-Id": "42", "X-User-Role": "NORMAL"})
            with site.portal.wrap_async_context_manager(gateway) as site.url:
                yield site

    def test_console_takes_identity_from_gateway(self, page, site):
        page.goto("/#/alarms?id=Lab")
        expect(page.get_by_role("banner")).to_contain_text("User 42 · Normal")
        find_button(page, "Acknowledge").click()
        expect(find_region(page, "Timeline")).to_contain_text("Acknowledged by user 42")
        expect(find_button(page, "Close alarm")).to_have_count(0)
        assert site.get_json("site/audit")[0]["userId"] == 42


class TestCore:
    @pytest.fixture
    def site(self, tmp_path):
        with (
            start_blocking_portal() as portal,
            portal.wrap_async_context_manager(run_fake_core()) as core,
            run_api_server(tmp_path, core={"url": core.url, "cache_seconds": 0}) as site,
        ):
            add_rooms_with_alarms(site)
            core.denied_room_ids.add(13)
            site.core = core
            yield site

    def test_account_sees_only_rooms_that_core_grants(self, page, site):
        page.allow_failed_requests = True
        add_account(site, "manager", "OWNER")
        page.goto("/#/alarms")
        sign_in(page, "manager")
        expect(page.locator(".alarm strong")).to_have_text(["Lab is warm"])
        expect(find_field(page, "Room").get_by_role("option")).to_have_text(["All rooms", "Lab"])
        assert (13, 1) in site.core.requests
        page.goto("/#/alarms?id=Hall")
        expect(page.get_by_role("alert")).to_contain_text("You may not manage this room")
