"""The AWS region and credentials that clients use, and the verification of a private CA."""

import ssl

import pytest
from aiohttp import web

from bridges.common.aws_settings import DynamoSettings, ObjectSettings
from bridges.common.tls import create_tls_context
from bridges.read_models.factory_dynamodb import DynamoReadModel
from bridges.sinks.factory_objects import FactoryObjectSink
from tests.bridges.sinks.support import connect_sink
from tests.servers.web import serve_http
from tests.support.certificates import TLS_FILES

EMPTY_LISTING = "<ListBucketResult></ListBucketResult>"
KEYS = {"access_key": "configured", "secret_key": "secret"}


@pytest.fixture(autouse=True)
def isolated_aws_environment(monkeypatch, tmp_path):
    for name in ("REGION", "DEFAULT_REGION", "ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "PROFILE"):
        monkeypatch.delenv(f"AWS_{name}", raising=False)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "credentials"))


async def record_s3_headers(**fields):
    requests = []

    async def handle_request(request):
        requests.append(request.headers)
        return web.Response(text=EMPTY_LISTING, content_type="application/xml")

    async with serve_http(handle_request) as url:
        settings = ObjectSettings(bucket="archive", **fields).model_copy(update={"url": url})
        async with connect_sink(FactoryObjectSink(settings)):
            return requests[0]


@pytest.mark.parametrize(
    ("setting", "variables", "expected"),
    [
        (None, {}, "us-east-1"),
        (None, {"AWS_DEFAULT_REGION": "eu-west-1"}, "eu-west-1"),
        (
            None,
            {"AWS_REGION": "ap-northeast-2", "AWS_DEFAULT_REGION": "eu-west-1"},
            "ap-northeast-2",
        ),
        ("eu-north-1", {"AWS_REGION": "ap-northeast-2"}, "eu-north-1"),
    ],
)
async def test_both_clients_use_the_resolved_region(monkeypatch, setting, variables, expected):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert f"/{expected}/s3/" in (await record_s3_headers(region=setting, **KEYS))["Authorization"]
    read_model = DynamoReadModel(DynamoSettings(table="factories", region=setting, **KEYS))
    assert read_model._client.meta.region_name == expected


async def test_configured_keys_are_not_combined_with_an_inherited_session_token(monkeypatch):
    monkeypatch.setenv("AWS_SESSION_TOKEN", "inherited")
    headers = await record_s3_headers(**KEYS)
    assert "Credential=configured/" in headers["Authorization"]
    assert "x-amz-security-token" not in headers


async def test_archive_uses_the_aws_profile(monkeypatch, tmp_path):
    (tmp_path / "credentials").write_text(
        "[site]\naws_access_key_id = from-profile\naws_secret_access_key = secret\n"
    )
    monkeypatch.setenv("AWS_PROFILE", "site")
    assert "Credential=from-profile/" in (await record_s3_headers())["Authorization"]


def test_private_ca_is_verified_without_the_strict_flag_of_python_3_13(monkeypatch, tmp_path):
    create_default_context = ssl.create_default_context

    def create_strict_context(**options):
        context = create_default_context(**options)
        context.verify_flags |= ssl.VERIFY_X509_STRICT
        return context

    monkeypatch.setattr(ssl, "create_default_context", create_strict_context)
    (tmp_path / "ca.pem").write_text(TLS_FILES["ca.pem"])
    context = create_tls_context(tmp_path / "ca.pem")
    assert not context.verify_flags & ssl.VERIFY_X509_STRICT
    assert (context.verify_mode, context.check_hostname) == (ssl.CERT_REQUIRED, True)
    assert create_tls_context().verify_flags & ssl.VERIFY_X509_STRICT
