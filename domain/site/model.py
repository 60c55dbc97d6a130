"""The base class of the site file's models."""

from typing import Any

from pydantic import ConfigDict, model_validator

from domain.flows.spec import FlowBaseModel


class SiteFileModel(FlowBaseModel):
    model_config = ConfigDict(hide_input_in_errors=True)

    @model_validator(mode="before")
    @classmethod
    def _drop_null_fields(cls, data: Any) -> Any:
        """Treat a known key of `data` whose value is null as omitted."""
        if not isinstance(data, dict) or None not in data.values():
            return data
        known_keys = {field.alias for field in cls.model_fields.values()}
        return {
            key: value for key, value in data.items() if value is not None or key not in known_keys
        }
