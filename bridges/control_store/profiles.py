"""The references from sensors and inputs to device profiles."""

from sqlalchemy import Connection, select

from bridges.control_store.database import ConflictError
from bridges.control_store.schema import sensors
from bridges.control_store.sections import read_sections


def check_profile_references(db: Connection) -> None:
    """Raise `ConflictError` if a sensor or an input names a profile that `db` does not have.

    Its metrics would come from the built-in names, which may be another probe.
    """
    spec = read_sections(db)
    for input_spec in spec.inputs:
        if input_spec.profile is not None and input_spec.profile not in spec.profiles:
            raise ConflictError(f"an input needs the profile {input_spec.profile!r}")
    statement = select(sensors.c.dev_eui, sensors.c.profile).where(
        sensors.c.profile.is_not(None), sensors.c.profile.not_in(list(spec.profiles))
    )
    if row := db.execute(statement.limit(1)).first():
        raise ConflictError(f"sensor {row.dev_eui} needs the profile {row.profile!r}")
