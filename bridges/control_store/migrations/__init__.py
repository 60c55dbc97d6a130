"""Alembic migrations. A file in `versions` must not change after its release."""

from pathlib import Path

from alembic import command
from alembic.config import Config
from alembic.script import ScriptDirectory
from sqlalchemy import Connection

from bridges.control_store.flows import (
    add_builtin_templates,
    add_flows,
    list_templates,
    load_builtin_templates,
)
from domain.errors import InputError

_TEMPLATES_ADDED_AFTER = {"0001": ("condensation", "door-open-after-hours", "freezer", "leak")}
"""By a released schema version, the keys of the built-in templates that its stores never had."""


def build_alembic_config() -> Config:
    config = Config()
    config.set_main_option("script_location", str(Path(__file__).parent).replace("%", "%%"))
    return config


def upgrade_schema(db: Connection, version: str | None) -> None:
    """Migrate `db` from `version` (None: an empty database) in the caller's transaction.

    Raise `InputError` if `version` is not a known revision.
    """
    config = build_alembic_config()
    known_revisions = {
        script.revision for script in ScriptDirectory.from_config(config).walk_revisions()
    }
    if version is not None and version not in known_revisions:
        raise InputError(
            f"the control store has schema version {version}, which this release does not know; "
            "upgrade sitewatch, or check SITEWATCH_STORE_URL"
        )
    config.attributes["connection"] = db
    config.attributes["is_new_store"] = version is None
    command.upgrade(config, "head")
    if version is None:
        add_builtin_templates(db)
    elif new_keys := _TEMPLATES_ADDED_AFTER.get(version):
        templates = load_builtin_templates()
        used_keys = {template.row.key for template in list_templates(db)}
        new_templates = {key: templates[key] for key in new_keys if key not in used_keys}
        add_flows(db, new_templates, is_template=True)
