"""Settings of the DynamoDB read model and the object archive for factory data."""

import os
from pathlib import Path
from typing import Self

from pydantic import Field, SecretStr, model_validator

from bridges.sinks.settings import HttpUrl
from domain.settings.section import SettingsSection


class _AwsSettings(SettingsSection):
    url: HttpUrl | None = None
    """Endpoint of an AWS-compatible service. Requires `ACCESS_KEY` and `SECRET_KEY`."""
    region: str | None = Field(None, pattern=r"^[a-z0-9-]+$")
    """The AWS region. Default: `AWS_REGION`, then `AWS_DEFAULT_REGION`, then `us-east-1`."""
    access_key: str | None = None
    """The access key id. Default: the `AWS_*` variables, a profile, or the instance role."""
    secret_key: SecretStr | None = None
    """The secret access key."""

    @model_validator(mode="after")
    def _validate_credentials(self) -> Self:
        if (self.access_key is None) != (self.secret_key is None):
            raise ValueError("ACCESS_KEY and SECRET_KEY must be set together")
        if self.url and not self.access_key:
            raise ValueError("URL requires ACCESS_KEY and SECRET_KEY")
        return self

    def resolve_region(self) -> str:
        """Return the region for all clients; botocore alone would ignore `AWS_REGION`."""
        return (
            self.region
            or os.environ.get("AWS_REGION")
            or os.environ.get("AWS_DEFAULT_REGION")
            or "us-east-1"
        )


class DynamoSettings(_AwsSettings):
    table: str | None = Field(None, pattern=r"^[A-Za-z0-9_.-]{3,255}$")
    """Table for the factory read model, used instead of Redis. Created if missing."""

    @model_validator(mode="after")
    def _validate_table(self) -> Self:
        if self.access_key and not self.table:
            raise ValueError("TABLE is missing")
        return self


class ObjectSettings(_AwsSettings):
    folder: Path | None = None
    """Directory that archives factory messages, scores and graphs. Nothing is deleted."""
    bucket: str | None = Field(None, pattern=r"^[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]$")
    """Existing S3 bucket for the archive, used instead of a directory."""

    @model_validator(mode="after")
    def _validate_destination(self) -> Self:
        if self.bucket and self.folder:
            raise ValueError("set BUCKET or FOLDER, not both")
        if self.access_key and not self.bucket:
            raise ValueError("BUCKET is missing")
        return self
