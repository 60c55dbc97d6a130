"""The base class of every settings section."""

from pydantic import BaseModel, ConfigDict


class SettingsSection(BaseModel):
    """Read from `SITEWATCH_<GROUP>_<FIELD>`. A field's docstring goes into the settings page."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        use_attribute_docstrings=True,
        hide_input_in_errors=True,
        allow_inf_nan=False,
    )
