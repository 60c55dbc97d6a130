"""The doctor reports what would stop a worker although the login succeeds."""

import json
from contextlib import closing

import httpx
import pytest
from aiohttp import web
from aiokafka.protocol.admin import CreateAclsRequest_v1
from aiokafka.protocol.api import Request

from bridges.common.aws_settings import DynamoSettings
from bridges.control_store.database import open_store
from bridges.control_store.settings import StoreSettings
from bridges.installation import bind_installation
from bridges.kafka.admin import open_admin_client
from bridges.kafka.aiokafka_adapter import send_admin_request
from bridges.read_models.factory_dynamodb import DynamoReadModel
from domain.topics import Topic
from tests.app.doctor.support import get_failures, run_checks
from tests.app.doctor.test_doctor import build_aws_settings, make_unique_name
from tests.servers import KafkaServer, S3Server
from tests.servers.web import serve_http
from tests.support.polling import wait_until_async
from tests.topologies.runtime.support import build_kafka_settings, open_kafka_client

TOPIC, GROUP = 2, 3
READ, DESCRIBE = 3, 8
LITERAL = ALLOW = 3


class CreateAclsRequest(Request[CreateAclsRequest_v1]):
    API_KEY = 30

    def __init__(self, acls):
        self._acls = acls

    def build(self, request_struct_class):
        return request_struct_class(self._acls)


async def test_store_of_another_installation_fails(tmp_path, kafka):
    async with open_kafka_client(build_kafka_settings(kafka.url, partitions=1)) as client:
        with closing(open_store(StoreSettings(), tmp_path / "data")) as store:
            await bind_installation(store, client)
    settings = {"url": kafka.url, "prefix": client.settings.prefix, "partitions": 1}
    assert get_failures(await run_checks(tmp_path, kafka=settings)) == {}
    failures = get_failures(await run_checks(tmp_path / "elsewhere", kafka=settings))
    assert "sitewatch adopt" in failures["kafka"] and "another control store" in failures["kafka"]
    assert not (tmp_path / "elsewhere").exists()


async def test_denied_kafka_operations_are_named(tmp_path, start_server):
    config = {
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "allow.everyone.if.no.acl.found": True,
    }
    server = start_server(KafkaServer(config))
    async with (
        open_kafka_client(build_kafka_settings(server.url, partitions=1)) as client,
        open_admin_client(client) as admin,
    ):
        rules = [
            (TOPIC, client.qualify_name(Topic.ALARMS), READ),
            (GROUP, client.qualify_name("agents"), DESCRIBE),
        ]
        acls = [
            (resource_type, name, LITERAL, "User:ANONYMOUS", "*", operation, ALLOW)
            for resource_type, name, operation in rules
        ]
        await send_admin_request(admin, CreateAclsRequest(acls))
    settings = {"url": server.url, "prefix": client.settings.prefix, "partitions": 1}

    async def names_both_operations():
        message = get_failures(await run_checks(tmp_path, kafka=settings)).get("kafka", "")
        return message.startswith(
            f"no permission for WRITE on the topic {rules[0][1]}, READ on the group {rules[1][1]}."
        )

    await wait_until_async(names_both_operations)


async def test_s3_account_must_list_and_write_and_nothing_is_stored(tmp_path, kafka, start_server):
    actions = {
        "test": ["Admin"],
        "read-only": ["List", "Read"],
        "write-only": ["List", "Write"],
    }
    identities = [
        {
            "name": name,
            "credentials": [{"accessKey": name, "secretKey": S3Server.secret_key}],
            "actions": allowed_actions,
        }
        for name, allowed_actions in actions.items()
    ]
    files = {"accounts.json": json.dumps({"identities": identities})}
    server = start_server(S3Server({"s3.config": "{folder}/accounts.json"}, files=files))
    bucket = server.create_bucket()

    async def list_failures(access_key):
        objects = build_aws_settings(server, bucket=bucket, access_key=access_key)
        kafka_settings = {"url": kafka.url, "prefix": make_unique_name()}
        return get_failures(await run_checks(tmp_path, kafka=kafka_settings, objects=objects))

    assert await list_failures("write-only") == {}
    message = (await list_failures("read-only"))["objects"]
    assert "PUT" in message and "403" in message and "_ACCESS_KEY" in message
    assert "Contents" not in server.create_client().list_objects_v2(Bucket=bucket)


@pytest.mark.parametrize("denied_operation", [None, "DescribeTable", "GetItem", "Query", "PutItem"])
async def test_denied_dynamodb_operation_is_named_and_nothing_is_stored(
    tmp_path, kafka, dynamodb, denied_operation
):
    async def apply_policy(request):
        if request.headers["X-Amz-Target"].partition(".")[2] == denied_operation:
            error = {"__type": "AccessDeniedException", "Message": "not authorized"}
            return web.json_response(error, status=400)
        async with httpx.AsyncClient(trust_env=False) as http:
            response = await http.post(
                dynamodb.url, content=await request.read(), headers=dict(request.headers)
            )
        return web.Response(body=response.content, status=response.status_code)

    table = make_unique_name()
    settings = build_aws_settings(dynamodb, table=table)
    await DynamoReadModel(DynamoSettings(**settings)).prepare_store()
    async with serve_http(apply_policy) as url:
        results = await run_checks(
            tmp_path, kafka={"url": kafka.url, "prefix": table}, dynamodb=settings | {"url": url}
        )
    message = results["dynamodb"].message
    assert results["dynamodb"].ok == (denied_operation is None), message
    assert (denied_operation or "permits writing") in message
    assert dynamodb.create_client().scan(TableName=table)["Items"] == []
