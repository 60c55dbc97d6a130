"""Invalid input, control store outages, and the `/docs` page."""

import json
import re
import sqlite3
from contextlib import closing
from itertools import repeat

import pytest

from tests.app.api.harness import build_flow_body
from tests.servers import PostgresServer

FLOWS_PATH = "/api/rule/rooms/12/flows"
JSON_HEADERS = {"Content-Type": "application/json"}


@pytest.mark.parametrize("path", [FLOWS_PATH, "/api/site/aliases/upload"])
async def test_oversized_body_is_rejected_before_it_is_fully_read(api, path):
    sent_bytes = 0

    async def stream_large_body():
        nonlocal sent_bytes
        for chunk in repeat(b" " * 2**16, 10_000):
            sent_bytes += len(chunk)
            yield chunk

    headers_with_length = JSON_HEADERS | {"Content-Length": str(2**20 + 1)}
    assert (
        await api.put(path, content=stream_large_body(), headers=headers_with_length)
    ).status_code == 413
    assert sent_bytes == 0
    assert (
        await api.put(path, content=stream_large_body(), headers=JSON_HEADERS)
    ).status_code == 413
    assert sent_bytes == 2**20 + 2**16


async def test_invalid_json_is_rejected_with_its_cause(api):
    for content, expected_message in [
        ("[" * 500_000, "nested deeper than 32"),
        ('{"a":' * 33 + "1" + "}" * 33, "nested deeper than 32"),
        ('{"flowName": ', "not valid JSON"),
        ('{"flowName": NaN}', "not valid JSON"),
        ('{"flowName": "\\ud800"}', "not valid JSON"),
        (b'{"flowName": "\xff"}', "not valid JSON"),
        (json.dumps(build_flow_body(flowName="a\0")), "NUL"),
    ]:
        response = await api.post(FLOWS_PATH, content=content, headers=JSON_HEADERS)
        assert response.status_code == 400 and expected_message in response.json()["message"]
        assert (
            await api.create_anonymous_client().post(
                FLOWS_PATH, content=content, headers=JSON_HEADERS
            )
        ).status_code == 401
    assert "Content-Type" in (await api.post(FLOWS_PATH, data={"flowName": "a"})).text
    assert "NUL" in (await api.get("/api/site/alarms/a%00")).text


async def test_sql_and_markup_characters_are_stored_verbatim(api_on_each_database):
    name = "'); DROP TABLE flows;-- <b>%s :x 환기 🌬"
    flow_id = await api_on_each_database.add_flow(2**63 - 1, build_flow_body(flowName=name))
    assert (await api_on_each_database.get_json(f"/api/rule/rooms/{2**63 - 1}/flows/{flow_id}"))[
        "flowName"
    ] == name
    assert await api_on_each_database.get_json("/api/site/alarms", type=name) == []


async def test_stopped_or_paused_store_returns_503(start_api, start_server, caplog):
    postgres = start_server(PostgresServer())
    url = postgres.create_database().replace("postgres@", "postgres:s3cret@")
    api = await start_api(store={"url": url, "timeout_seconds": 2})
    await api.add_flow(12)
    site = await api.refresh_site()

    postgres.pause()
    timeout_response = await api.get(FLOWS_PATH)
    postgres.resume()
    postgres.kill()
    for response in (
        timeout_response,
        await api.get(FLOWS_PATH),
        await api.post(FLOWS_PATH, json=build_flow_body()),
    ):
        assert response.status_code == 503
        assert response.json()["message"] == "the control store is unavailable"
    with pytest.raises(ConnectionError) as error_info:
        await api.refresh_site()
    assert api.services.site() is site
    assert "s3cret" not in f"{error_info.value} {caplog.text} {api.services.store.name}"

    postgres.start()
    assert len((await api.get_json(FLOWS_PATH))["flowResponseList"]) == 1


async def test_locked_sqlite_file_rejects_writes_and_serves_reads(start_api, tmp_path):
    api = await start_api(store={"timeout_seconds": 1})
    with closing(sqlite3.connect(tmp_path / "control.db")) as locking_connection:
        locking_connection.execute("BEGIN IMMEDIATE")
        assert (await api.post(FLOWS_PATH, json=build_flow_body())).status_code == 503
        assert await api.get_json(FLOWS_PATH) == {"flowResponseList": []}
    await api.add_flow(12)


async def test_docs_page_loads_no_external_resources(api):
    page = (await api.create_anonymous_client().get("/docs")).text
    assert "//" not in page and '"validatorUrl": null' in page
    links = re.findall(r"""(?:href=|src=|url: )["']([^"']+)""", page)
    assert "/openapi.json" in links and len(links) == 4
    for link in links:
        assert (await api.create_anonymous_client().get(link)).status_code == 200
