"""moto's DynamoDB emulator. Its tables are in memory, so a restart deletes them."""

import sys
from collections.abc import Sequence
from importlib.util import find_spec

from tests.servers.aws import AwsServer
from tests.servers.install.cache import ServerUnavailableError
from tests.servers.process import ProcessCommand


class DynamoDBServer(AwsServer):
    """`config` accepts moto's environment variables."""

    name = service = "dynamodb"

    @classmethod
    def install(cls) -> None:
        for module in ("moto", "flask", "flask_cors"):
            if find_spec(module) is None:
                raise ServerUnavailableError(f"{module} is not installed; the dev extra has it")

    def _prepare_commands(self) -> Sequence[ProcessCommand]:
        address = ["--host", self.host, "--port", str(self.port)]
        return [
            ProcessCommand(
                [sys.executable, "-m", "moto.server", *address], self._merge_settings({})
            )
        ]
