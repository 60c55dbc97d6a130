"""Anomaly documents in Elasticsearch and OpenSearch."""

import httpx
import pytest

from bridges.sinks.elasticsearch import ElasticsearchAnomalySink, ElasticsearchError
from bridges.sinks.settings import ElasticsearchSettings
from tests.bridges.sinks.support import (
    SENSOR,
    SPECIAL_STRINGS,
    deliver_records,
    make_anomaly,
    make_unique_name,
)


class IndexHarness:
    def __init__(self, server):
        name = make_unique_name()
        self.sink = ElasticsearchAnomalySink(ElasticsearchSettings(url=server.url, index=name))
        self._url = f"{server.url}/{name}"

    def send_request(self, method, path="", body=None):
        response = httpx.request(method, self._url + path, json=body, trust_env=False, timeout=60)
        return response.raise_for_status().json()

    def read_documents(self):
        self.send_request("POST", "/_refresh")
        hits = self.send_request("POST", "/_search", {"size": 2000})["hits"]["hits"]
        return {hit["_id"]: hit["_source"] for hit in hits}


@pytest.fixture
def index(any_search_server):
    index = IndexHarness(any_search_server)
    yield index
    index.send_request("DELETE")


async def test_document_format_and_idempotent_write(index):
    await index.sink.check_permissions()
    await index.sink.close()
    for _ in range(2):
        assert (
            await deliver_records(
                index.sink, make_anomaly(), make_anomaly("roomless", room_id=None)
            )
            == []
        )

    roomless = {
        "measurement": "co2",
        "value": 70000.0,
        "devEui": SENSOR,
        "status": "OUT_OF_RANGE",
        "detectedAt": "2026-09-21T14:13:20.250Z",
    }
    assert index.read_documents() == {"one": roomless | {"roomId": 12}, "roomless": roomless}
    (results,) = index.send_request("GET", "/_mapping").values()
    types = {name: field["type"] for name, field in results["mappings"]["properties"].items()}
    keywords = dict.fromkeys(["measurement", "devEui", "roomId", "status"], "keyword")
    assert types == keywords | {"value": "double", "detectedAt": "date"}


async def test_special_characters_are_stored_verbatim(index):
    texts = [*SPECIAL_STRINGS, 'x"}\n{"delete":{"_id":"0"}}\n', "end\\", "가" * 40_000]
    records = [make_anomaly(str(n), measurement=text) for n, text in enumerate(texts)]

    assert await deliver_records(index.sink, *records) == []

    results = index.read_documents()
    assert [results[str(n)]["measurement"] for n in range(len(results))] == texts


async def test_mapping_error_rejects_only_invalid_documents(index):
    index.send_request("PUT", "", {"mappings": {"properties": {"value": {"type": "short"}}}})
    records = [make_anomaly(str(n), value=1e9 if n in (2, 1050) else 1.0) for n in range(1100)]

    rejected_records = await deliver_records(index.sink, *records)

    assert [rejected_record.batch_index for rejected_record in rejected_records] == [2, 1050]
    assert len(index.read_documents()) == 1098


@pytest.mark.parametrize(
    ("block", "unblock"),
    [
        (("POST", "/_close"), ("POST", "/_open")),
        (("PUT", "/_block/write"), ("PUT", "/_settings", {"index.blocks.write": False})),
    ],
)
async def test_closed_or_blocked_index_raises_retriable_error(index, block, unblock):
    await deliver_records(index.sink, make_anomaly("before"))
    index.send_request(*block)
    with pytest.raises(ElasticsearchError, match=r"closed|block"):
        await deliver_records(index.sink, make_anomaly("during"))

    index.send_request(*unblock)

    assert await deliver_records(index.sink, make_anomaly("during")) == []
    assert index.read_documents().keys() == {"before", "during"}
