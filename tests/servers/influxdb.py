"""InfluxDB 1.6 from Debian, behind a proxy that adds the write route of InfluxDB 2."""

import json
import sys
import urllib.error
import urllib.request
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

from tests.servers import influxdb_proxy
from tests.servers.install.debian import install_debian_package
from tests.servers.network import get_http_status
from tests.servers.process import ProcessCommand
from tests.servers.server import ManagedServer


class InfluxRequestError(Exception):
    """InfluxDB rejected a request."""


class InfluxDBServer(ManagedServer):
    """`config` accepts dotted keys of influxdb.conf, such as `http.max-body-size`."""

    name = "influxdb"
    org = "sitewatch"
    token = "test-token"

    @classmethod
    def install(cls) -> Path:
        return install_debian_package("influxdb") / "usr" / "bin" / "influxd"

    @property
    def tls_url(self) -> str:
        """The proxy's HTTPS URL, served only if `files` contains the certificates."""
        return f"https://{self.host}:{self._get_auxiliary_port('tls')}"

    def create_bucket(self, name: str | None = None) -> str:
        """Create the bucket (InfluxQL database) `name`, random by default, and return its name."""
        name = name or f"test_{uuid.uuid4().hex}"
        self._create_bucket(name)
        return name

    def write(self, bucket: str, lines: str, precision: str = "ns") -> None:
        query = urlencode({"org": self.org, "bucket": bucket, "precision": precision})
        self._send_request(f"/api/v2/write?{query}", lines.encode(), "text/plain")

    def query(self, bucket: str, influxql: str, *, epoch: str = "") -> list[dict[str, Any]]:
        """Return the rows of all series, each with its columns and its GROUP BY tags.

        Times are RFC 3339 text, or integers in the unit `epoch` (`ms`, say).
        """
        form = urlencode({"db": bucket, "q": influxql, "epoch": epoch}).encode()
        rows = []
        for result in self._send_request("/query", form, "application/x-www-form-urlencoded")[
            "results"
        ]:
            if "error" in result:
                raise InfluxRequestError(f"{result['error']}: {influxql}")
            for series in result.get("series", []):
                rows += [
                    {**series.get("tags", {}), **dict(zip(series["columns"], row, strict=True))}
                    for row in series.get("values", [])
                ]
        return rows

    def _create_bucket(self, name: str) -> None:
        self.query(name, f'CREATE DATABASE "{name}"')

    def _send_request(self, path: str, body: bytes | None, content_type: str) -> Any:
        headers = {"Authorization": f"Token {self.token}", "Content-Type": content_type}
        request = urllib.request.Request(self.url + path, body, headers)
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with opener.open(request, timeout=60) as response:
                return json.loads(response.read() or "null")
        except urllib.error.HTTPError as error:
            with error:
                raise InfluxRequestError(error.read().decode()) from error

    def _prepare_commands(self) -> Sequence[ProcessCommand]:
        http_port = self._get_auxiliary_port("http")
        settings = self._merge_settings(
            {
                "bind-address": f"{self.host}:{self._get_auxiliary_port('backup')}",
                "meta.dir": "{folder}/meta",
                "data.dir": "{folder}/data",
                "data.wal-dir": "{folder}/wal",
                "data.query-log-enabled": False,
                "monitor.store-enabled": False,
                "http.bind-address": f"{self.host}:{http_port}",
                "http.log-enabled": False,
            }
        )
        env = {
            "INFLUXDB_" + key.upper().replace(".", "_").replace("-", "_"): value
            for key, value in settings.items()
        }
        # Debian renamed the switch for usage reports; each build ignores the other's name.
        config = self._write_file(
            "influxdb.conf", "reporting-enabled=false\nreporting-disabled=true\n"
        )
        ports = map(str, (self.port, http_port, self._get_auxiliary_port("tls")))
        return [
            ProcessCommand([self.install(), "run", "-config", config], env),
            # Without -I, this directory's modules would shadow installed ones of the same name.
            ProcessCommand([sys.executable, "-I", influxdb_proxy.__file__, *ports]),
        ]

    def _is_ready(self) -> bool:
        return get_http_status(self.host, self.port, "/ping") == 204
