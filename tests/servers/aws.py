"""Base class of the local substitutes for AWS services."""

from typing import Any, ClassVar

from tests.servers.server import ManagedServer


class AwsServer(ManagedServer):
    access_key = "test"
    secret_key = "testtest"
    region = "us-east-1"
    service: ClassVar[str]

    def create_client(self) -> Any:
        """Return a boto3 client configured with this server's endpoint and test credentials."""
        import boto3  # slow to import

        return boto3.session.Session(
            aws_access_key_id=self.access_key,
            aws_secret_access_key=self.secret_key,
            region_name=self.region,
        ).client(self.service, endpoint_url=self.url)
