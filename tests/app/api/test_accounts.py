"""Local accounts: the owner link, sessions, CSRF, throttling, tokens, roles and the audit log."""

import asyncio
import json
import ssl

import httpx
import pytest
import trustme
from click.testing import CliRunner
from fastapi import Depends
from sqlalchemy import update

from app.api.authentication import read_has_accounts
from app.api.authorization import require_user
from app.api.server import check_api_settings, serve_api
from app.cli.main import main
from bridges.common.polling import wait_until
from bridges.common.tasks import cancel_tasks
from bridges.control_store import schema
from bridges.control_store.credentials import issue_setup_code
from domain.errors import InputError
from tests.app.api.harness import build_alarm, build_broker_body, build_services
from tests.app.api.test_access import PUBLIC_ROUTES, collect_status_codes, list_routes
from tests.servers.network import find_free_port, is_listening

PASSWORD = "correct horse"
ROOM_PATH = "/api/site/rooms/12"


def issue_code(api):
    with api.services.store.begin_write() as db:
        return issue_setup_code(db)


async def start_session(api, path, name, password=PASSWORD, **request_options):
    client = api.create_anonymous_client()
    response = await client.post(path, json={"name": name, "password": password}, **request_options)
    assert response.status_code == 200, response.text
    client.headers["X-CSRF-Token"] = response.json()["csrfToken"]
    return client


async def create_owner(api):
    headers = {"Authorization": f"Bearer {issue_code(api)}"}
    return await start_session(api, "/api/auth/setup", "Manager", headers=headers)


async def add_user(owner, name, role):
    body = {"name": name, "password": PASSWORD, "role": role}
    user = await owner.send_json("POST", "/api/site/users", body)
    return f"/api/site/users/{user['id']}", await start_session(owner, "/api/auth/login", name)


async def test_setup_code_works_once_and_makes_credentials_mandatory(api_on_each_database):
    api = api_on_each_database
    replaced_code, code = issue_code(api), issue_code(api)

    async def use_code(code, name):
        body, headers = {"name": name, "password": PASSWORD}, {"Authorization": f"Bearer {code}"}
        client = api.create_anonymous_client()
        return (await client.post("/api/auth/setup", json=body, headers=headers)).status_code

    assert await use_code(replaced_code, "a") == 401
    assert (await api.get("/api/site/rooms")).status_code == 200
    assert sorted(await asyncio.gather(use_code(code, "a"), use_code(code, "b"))) == [200, 401]
    assert issue_code(api) is None
    status_codes = await collect_status_codes(api, list_routes(api))
    assert {name for name, status in status_codes.items() if status != 401} == PUBLIC_ROUTES


async def test_session_needs_csrf_token_and_ends_at_sign_out_or_expiry(api):
    owner = await create_owner(api)
    other_session = await start_session(api, "/api/auth/login", " MANAGER ")
    for csrf_token in ("", other_session.headers["X-CSRF-Token"]):
        response = await owner.put(ROOM_PATH, json={}, headers={"X-CSRF-Token": csrf_token})
        assert response.status_code == 403
    await owner.send_json("PUT", ROOM_PATH, {})

    cookies = dict(owner.cookies)
    await owner.send_json("POST", "/api/auth/logout")
    assert not owner.cookies
    owner.cookies = cookies
    assert (await owner.get(ROOM_PATH)).status_code == 401
    assert (await other_session.get(ROOM_PATH)).status_code == 200
    with api.services.store.begin_write() as db:
        db.execute(update(schema.credentials).values(expires_at=1))
    assert (await other_session.get(ROOM_PATH)).status_code == 401


async def test_sign_in_is_throttled_per_name_and_address(api):
    await create_owner(api)

    async def sign_in(password, peer="127.0.0.1", **headers):
        body = {"name": "manager", "password": password}
        client = api.create_anonymous_client(peer)
        return await client.post("/api/auth/login", json=body, headers=headers)

    assert [(await sign_in("wrong")).status_code for _ in range(6)] == [401] * 5 + [429]
    assert 0 < int((await sign_in(PASSWORD)).headers["Retry-After"]) <= 300
    assert (await sign_in(PASSWORD, "127.0.0.2", Origin="http://other.example")).status_code == 403
    cookie = (await sign_in(PASSWORD, "127.0.0.2")).headers["Set-Cookie"]
    assert "HttpOnly" in cookie and "SameSite=lax" in cookie


async def test_account_overrides_headers_and_roles_limit_account_management(api):
    owner = await create_owner(api)
    admin_path, admin = await add_user(owner, "facilities", "ADMIN")
    operator_path, operator = await add_user(admin, "operator", "NORMAL")
    operator.headers.update({"X-User-Id": "1", "X-User-Role": "OWNER"})
    user = (await operator.get_json("/api/auth/session"))["user"]
    assert user == {"id": 3, "name": "operator", "role": "NORMAL"}
    for client, method, path, body, status in [
        (operator, "PUT", ROOM_PATH, {}, 403),
        (operator, "GET", "/api/rule/templates", None, 403),
        (admin, "PATCH", admin_path, {"role": "OWNER"}, 403),
        (admin, "PATCH", "/api/site/users/1", {"password": "taken over"}, 403),
        (admin, "POST", "/api/site/users", {"name": "Operator", "password": PASSWORD}, 409),
        (admin, "POST", "/api/site/users", {"name": "new", "password": "short"}, 400),
        (owner, "PATCH", "/api/site/users/1", {"role": "ADMIN"}, 409),
        (owner, "DELETE", "/api/site/users/1", None, 409),
        (admin, "PATCH", operator_path, {"role": "ADMIN"}, 204),
        (operator, "PUT", ROOM_PATH, {}, 200),
        (admin, "DELETE", operator_path, None, 204),
        (operator, "GET", ROOM_PATH, None, 401),
    ]:
        assert (await client.request(method, path, json=body)).status_code == status, (path, body)


async def test_password_change_ends_other_sessions(api):
    owner = await create_owner(api)
    other_session = await start_session(api, "/api/auth/login", "manager")
    body = {"currentPassword": "wrong", "newPassword": "battery staple"}
    assert (await owner.put("/api/auth/password", json=body)).status_code == 403
    await owner.send_json("PUT", "/api/auth/password", body | {"currentPassword": PASSWORD})
    assert (await owner.get("/api/site/rooms")).status_code == 200
    assert (await other_session.get("/api/site/rooms")).status_code == 401
    await start_session(api, "/api/auth/login", "manager", "battery staple")


async def test_token_acts_as_its_account_until_revoked(api, tmp_path):
    owner = await create_owner(api)
    _, operator = await add_user(owner, "operator", "NORMAL")
    issued = await owner.send_json("POST", "/api/auth/tokens", {"name": "script"})
    headers = {"Authorization": f"Bearer {issued['token']}"}
    assert (await api.put(ROOM_PATH, json={}, headers=headers)).status_code == 200
    assert await operator.get_json("/api/auth/tokens") == []
    assert (await operator.delete(f"/api/auth/tokens/{issued['id']}")).status_code == 404

    stored_bytes = b"".join(path.read_bytes() for path in tmp_path.glob("control.db*"))
    assert b"$argon2id$" in stored_bytes
    for secret in (PASSWORD, issued["token"], *owner.cookies.values()):
        assert secret.encode() not in stored_bytes
    await owner.send_json("DELETE", f"/api/auth/tokens/{issued['id']}")
    assert (await api.get(ROOM_PATH, headers=headers)).status_code == 401


async def test_audit_log_covers_any_changing_route_without_secrets(
    api_on_each_database, probed_brokers
):
    api = api_on_each_database

    @api.app.post("/api/site/plugin/{item}", dependencies=[Depends(require_user)])
    def change_item(item: str) -> None:
        pass

    await api.store_alarms(build_alarm())
    await api.send_json("PUT", ROOM_PATH, {"name": "Lab"})
    owner = await create_owner(api)
    broker = build_broker_body("tcp://127.0.0.1:1", username="u", password="broker secret")
    await owner.send_json("POST", "/api/processing/mqtt", broker)
    await owner.send_json("POST", "/api/site/alarms/a/acknowledge")
    await owner.send_json("POST", "/api/site/plugin/x", {"to": ["json://broker secret@host"]})
    assert (await owner.put(ROOM_PATH, json={"buildingId": "x"})).status_code == 400

    entries = await owner.get_json("/api/site/audit")
    assert [(entry["userId"], entry["userName"], entry["target"]) for entry in entries] == [
        (1, "manager", "POST /api/site/plugin/x"),
        (1, "manager", "POST /api/site/alarms/a/acknowledge"),
        (1, "manager", "POST /api/processing/mqtt"),
        (1, "manager", "POST /api/auth/setup"),
        (7, None, f"PUT {ROOM_PATH}"),
    ]
    assert "broker secret" not in json.dumps(entries) and PASSWORD not in json.dumps(entries)
    [entry] = await owner.get_json("/api/site/audit", userId=7, action="put_room")
    assert entry["details"] == {"name": "Lab"}


async def test_users_command_manages_accounts_of_a_running_api(api, tmp_path):
    def run_users(*arguments, password=PASSWORD):
        env = {"SITEWATCH_DATA": str(tmp_path)}
        return CliRunner().invoke(main, ["users", *arguments], input=f"{password}\r\n", env=env)

    exposed_settings = api.services.settings.api.model_copy(update={"host": "0.0.0.0"})
    with pytest.raises(InputError, match="sitewatch users add"):
        check_api_settings(exposed_settings, read_has_accounts(api.services.store))
    assert "role OWNER" in run_users("add", "manager").output
    check_api_settings(exposed_settings, read_has_accounts(api.services.store))
    assert "id 40" in run_users("add", "operator", "--role", "admin", "--id", "40").output
    assert "belongs to the account operator" in run_users("add", "other", "--id", "40").output
    assert "last OWNER" in run_users("remove", "manager").output

    headers = {"Authorization": f"Bearer {run_users('token', 'operator').output.strip()}"}
    assert (await api.get("/api/site/users", headers=headers)).status_code == 200
    run_users("role", "operator", "normal")
    assert (await api.get("/api/site/users", headers=headers)).status_code == 403
    assert "token 1: command line" in run_users("list").output
    run_users("revoke", "1")
    assert (await api.get("/api/site/users", headers=headers)).status_code == 401
    run_users("password", "manager", password="battery staple")
    owner = await start_session(api, "/api/auth/login", "manager", "battery staple")
    assert (await owner.get_json("/api/site/audit"))[1]["target"] == "sitewatch users password"


async def test_certificate_file_turns_tls_on(tmp_path):
    authority, port, pem_file = trustme.CA(), find_free_port(), tmp_path / "api.pem"
    pem_file.write_text("not a certificate")
    services = build_services(data=tmp_path, api={"port": port, "cert_file": pem_file})
    with pytest.raises(InputError, match="SITEWATCH_API_CERT_FILE"):
        await serve_api(services)

    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem_file)
    context = ssl.create_default_context()
    authority.configure_trust(context)
    with services.store.begin_write() as db:
        headers = {"Authorization": f"Bearer {issue_setup_code(db)}"}
    server = asyncio.create_task(serve_api(services))
    await wait_until(lambda: is_listening("127.0.0.1", port))
    async with httpx.AsyncClient(verify=context, timeout=60) as client:
        body = {"name": "manager", "password": PASSWORD}
        url = f"https://127.0.0.1:{port}/api/auth/setup"
        response = await client.post(url, json=body, headers=headers)
    await cancel_tasks(server)
    services.store.close()
    assert "Secure" in response.headers["Set-Cookie"]
