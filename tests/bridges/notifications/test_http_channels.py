"""The webhook and Telegram channels, against fake servers."""

import hashlib
import hmac
import json
import re
import time
from email.utils import formatdate
from pathlib import Path
from xml.etree import ElementTree

import pytest
from aiohttp import web

from app.receivers import create_channel_factory
from app.settings import AppSettings
from bridges.notifications.channel import DeliveryError
from tests.bridges.sinks.support import SPECIAL_STRINGS
from tests.servers import find_free_port
from tests.servers.web import serve_http
from tests.support.notifications import build_alarm, build_notification

TOKEN = "123456:very-secret"


class FakeService:
    """Returns `queued_responses` in order, then accepts requests."""

    def __init__(self):
        self.queued_responses, self.received = [], []

    async def handle(self, request):
        body = await request.read()
        return (
            self.queued_responses.pop(0)
            if self.queued_responses
            else self.accept_request(request, body)
        )

    def create_channel(self, **settings):
        channels = create_channel_factory(AppSettings(_env_file=None, **settings))
        (recipient,) = channels.recipients.values()
        return channels.create_channel(recipient, {})


class FakeWebhookReceiver(FakeService):
    def accept_request(self, request, body):
        self.received.append((request.path, request.headers, body))
        return web.Response(status=204)

    def create_webhook_channel(self, routes="{}/hook"):
        url = routes.replace("{}", self.url)
        return self.create_channel(webhook={"url": url, "secret": "key", "per_minute": 60_000})

    def get_alarm_ids(self, path="/hook"):
        return [json.loads(body)["id"] for at, _, body in self.received if at == path]


def build_error_response(status, description, **parameters):
    body = {"ok": False, "error_code": status, "description": description, "parameters": parameters}
    return web.json_response(body, status=status)


class FakeBotApi(FakeService):
    """Parses HTML as strictly as Telegram does, and limits the length of the parsed text."""

    def accept_request(self, request, body):
        if request.path != f"/bot{TOKEN}/sendMessage":
            return build_error_response(401, "Unauthorized")
        message = json.loads(body)
        assert message["parse_mode"] == "HTML"
        try:
            root = ElementTree.fromstring(f"<m>{message['text']}</m>")
        except ElementTree.ParseError:
            return build_error_response(400, "Bad Request: can't parse entities")
        text = "".join(root.itertext())
        if len(text.encode("utf-16-le")) > 2 * 4096:
            return build_error_response(400, "Bad Request: message is too long")
        self.received.append((str(message["chat_id"]), [tag.tag for tag in root.iter()][1:], text))
        return web.json_response({"ok": True, "result": {}})

    def create_telegram_channel(self, chats="-100", **more):
        settings = {"url": self.url, "token": TOKEN, "chats": chats, "per_minute": 60_000}
        return self.create_channel(telegram=settings | more)


@pytest.fixture
async def receiver():
    async with serve_http((service := FakeWebhookReceiver()).handle) as service.url:
        yield service


@pytest.fixture
async def bot():
    async with serve_http((service := FakeBotApi()).handle) as service.url:
        yield service


@pytest.fixture
def sleep_durations(monkeypatch):
    """Record the rate limiter's sleeps on a fake clock that only they advance."""
    durations = []

    async def sleep(seconds):
        durations.append(max(0, round(seconds)))

    monkeypatch.setattr("bridges.common.rate_limiter.sleep", sleep)
    monkeypatch.setattr("bridges.common.rate_limiter.monotonic", lambda: sum(durations))
    return durations


async def send_alarms(channel, *alarms, **fields):
    try:
        await channel.rate_limiter.acquire()
        return await channel.send_notification(build_notification(*alarms, **fields))
    finally:
        await channel.close()


async def test_signature_passes_documented_verification(receiver):
    page = (Path(__file__).parents[3] / "docs" / "notifications.md").read_text()
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], example := {})
    title = "\r\n".join(SPECIAL_STRINGS)

    await send_alarms(receiver.create_webhook_channel(), build_alarm("a\r\nb", title=title))

    ((_, headers, body),) = receiver.received
    signed = headers["X-Sitewatch-Timestamp"].encode() + b"." + body
    digest = hmac.new(b"key", signed, hashlib.sha256).hexdigest()
    assert headers["X-Sitewatch-Signature"] == f"sha256={digest}"
    assert headers["X-Sitewatch-Delivery"] == "a%0D%0Ab:open"
    assert json.loads(body)["title"] == title
    assert example["is_genuine"](b"key", headers, body)
    assert not example["is_genuine"](b"key", headers, body + b" ")
    assert not example["is_genuine"](b"other", headers, body)


@pytest.mark.parametrize("status", [302, 401, 403, 404, 408, 429, 500, 503])
async def test_retriable_status_raises_delivery_error(receiver, status):
    receiver.queued_responses = [web.Response(status=status, headers={"Location": "/elsewhere"})]
    with pytest.raises(DeliveryError, match=f"^HTTP {status}$"):
        await send_alarms(receiver.create_webhook_channel())
    assert receiver.received == []


async def test_status_422_rejects_and_409_counts_as_delivered(receiver):
    receiver.queued_responses = [web.Response(status=422), web.Response(status=409)]
    channel = receiver.create_webhook_channel()
    assert [await send_alarms(channel), await send_alarms(channel)] == ["HTTP 422", None]


@pytest.mark.parametrize(
    ("header", "seconds"), [("120", 120), ("99999999", 3600), ("soon", 0), (None, 600)]
)
async def test_retry_after_applies_across_reconnects(
    receiver, sleep_durations, monkeypatch, header, seconds
):
    now = int(time.time())
    monkeypatch.setattr("bridges.common.rate_limiter.time", lambda: now)
    header = header or formatdate(now + seconds, usegmt=True)
    receiver.queued_responses = [web.Response(status=429, headers={"Retry-After": header})]
    channel = receiver.create_webhook_channel()
    with pytest.raises(DeliveryError):
        await send_alarms(channel)

    await send_alarms(channel)

    assert (sleep_durations, receiver.get_alarm_ids()) == ([0, seconds], ["a"])


async def test_telegram_text_is_escaped_and_fits_the_limit(bot):
    channel, markup = bot.create_telegram_channel(), '</b><a href="x">y</a> &lt;'
    alarms = [build_alarm(str(index), title="😀&" * 5000) for index in range(50)]

    assert await send_alarms(channel, build_alarm(title=f"{markup}\nnext"), text=markup) is None
    assert await send_alarms(channel, *alarms, text="😀" * 600) is None

    assert bot.received[0][2].splitlines()[:2] == [f"Alarm (warning): {markup} next", markup]
    assert [tags for _, tags, _ in bot.received] == [["b"], ["b"]]


async def test_telegram_rate_limit_and_retry_after(bot, sleep_durations):
    bot.queued_responses = [build_error_response(429, "Too Many Requests", retry_after=34)]
    channel = bot.create_telegram_channel(per_minute=20)
    with pytest.raises(DeliveryError, match="429"):
        await send_alarms(channel)

    await send_alarms(channel)
    await send_alarms(channel)

    assert (sleep_durations, len(bot.received)) == ([0, 34, 3], 2)


@pytest.mark.parametrize(
    "cause", ["chat not found", "not enough rights to send text messages to the chat"]
)
async def test_telegram_retries_an_error_that_is_not_about_the_message(bot, cause):
    bot.queued_responses = [build_error_response(400, f"Bad Request: {cause}")]
    with pytest.raises(DeliveryError, match=cause):
        await send_alarms(bot.create_telegram_channel())


@pytest.mark.parametrize(
    "cause", ["can't parse entities", "message is too long", "message text is empty"]
)
async def test_telegram_rejects_an_invalid_message(bot, cause):
    bot.queued_responses = [build_error_response(400, f"Bad Request: {cause}")]
    assert cause in await send_alarms(bot.create_telegram_channel())


async def test_telegram_follows_a_migrated_chat(bot):
    bot.queued_responses = [build_error_response(400, "upgraded", migrate_to_chat_id=-1009)]
    channel = bot.create_telegram_channel()
    with pytest.raises(DeliveryError):
        await send_alarms(channel)
    await send_alarms(channel)
    assert [chat for chat, *_ in bot.received] == ["-1009"]


async def test_errors_omit_secrets(receiver, bot):
    bot.queued_responses = [
        build_error_response(404, f"Not Found: /bot{TOKEN}/x"),
        web.Response(status=502, text=TOKEN),
    ]
    channels = [bot.create_telegram_channel()] * 2
    receiver.url = bot.url = f"http://127.0.0.1:{find_free_port()}"
    channels += [
        receiver.create_webhook_channel("{}/very-secret?key=very-secret"),
        bot.create_telegram_channel(),
    ]
    for channel in channels:
        with pytest.raises(DeliveryError, match=r"HTTP|127\.0\.0\.1") as failure:
            await send_alarms(channel)
        assert "very-secret" not in str(failure.value)
