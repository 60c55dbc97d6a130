"""SeaweedFS, as an S3 server."""

import json
import signal
import uuid
from collections.abc import Sequence
from pathlib import Path

from tests.servers.aws import AwsServer
from tests.servers.install.conda import install_conda_package
from tests.servers.network import get_http_status
from tests.servers.process import ProcessCommand

IDENTITIES = json.dumps(
    {
        "identities": [
            {
                "name": "test",
                "credentials": [
                    {"accessKey": AwsServer.access_key, "secretKey": AwsServer.secret_key}
                ],
                "actions": ["Admin", "Read", "Write", "List"],
            }
        ]
    }
)
_AUXILIARY_PORT_FLAGS = (
    "master.port",
    "master.port.grpc",
    "volume.port",
    "volume.port.grpc",
    "filer.port",
    "filer.port.grpc",
    "s3.port.grpc",
)


class S3Server(AwsServer):
    """`config` accepts the flags of `weed server`, without their dash."""

    name = service = "s3"
    stop_signal = signal.SIGKILL  # a graceful shutdown takes 30 s

    @classmethod
    def install(cls) -> Path:
        return install_conda_package("seaweedfs") / "bin" / "weed"

    def create_bucket(self) -> str:
        """Create an empty bucket and return its name."""
        name = f"test-{uuid.uuid4().hex}"
        self.create_client().create_bucket(Bucket=name)
        return name

    def _prepare_commands(self) -> Sequence[ProcessCommand]:
        settings = self._merge_settings(
            {
                "dir": self.directory,
                "ip": self.host,
                "ip.bind": self.host,
                "master.telemetry": False,
                "master.volumeSizeLimitMB": 64,
                "volume.max": 5000,  # each bucket allocates several volumes
                "volume.minFreeSpace": 0,
                "filer.localSocket": "{folder}/filer.sock",
                "s3": True,
                "s3.port": self.port,
                "s3.port.iceberg": 0,
                "s3.config": self._write_file("identities.json", IDENTITIES),
                "s3.localSocket": "{folder}/s3.sock",
                **{flag: self._get_auxiliary_port(flag) for flag in _AUXILIARY_PORT_FLAGS},
            }
        )
        flags = [f"-{key}={value}" for key, value in settings.items()]
        return [ProcessCommand([self.install(), "server", *flags])]

    def _is_ready(self) -> bool:
        """Return True once writes succeed.

        For 15 s after its start, SeaweedFS allocates volumes for its first bucket only, and
        delays or fails the other writes. A write to a second bucket shows the end of that period.
        """
        if get_http_status(self.host, self.port, "/status") != 200:
            return False
        client = self.create_client()
        try:
            for _ in range(2):
                client.put_object(Bucket=self.create_bucket(), Key="probe", Body=bytes(5000))
        except client.exceptions.ClientError:
            return False
        return True
