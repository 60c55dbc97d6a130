"""Tables of the SQL history. Hours and UTC days are identified by their number since the epoch."""

from sqlalchemy import BigInteger, Column, Double, Integer, MetaData, Table, Text

HOUR_SECONDS = 3600
DAY_HOURS = 24
DAY_SECONDS = DAY_HOURS * HOUR_SECONDS
MICROSECONDS_PER_SECOND = 1_000_000

metadata = MetaData()

streams = Table(
    "history_streams",  # one row per combination of sensor, room and metric names
    metadata,
    Column("id", Integer, primary_key=True),
    Column("dev_eui", Text, nullable=False, index=True),
    Column("room_id", BigInteger, index=True),
    Column("metrics", Text, nullable=False),  # a JSON array of names
)

uplinks = Table(
    # `hour` leads the key, so that a batch and an expiry touch few pages. A query finds a
    # stream's rows with one index lookup per row of `hours`.
    "history_uplinks",
    metadata,
    Column("hour", Integer, primary_key=True),
    Column("stream_id", Integer, primary_key=True),
    Column("measured_at_us", BigInteger, primary_key=True),
    Column("readings", Text, nullable=False),  # a JSON array, in the order of `streams.metrics`
    sqlite_with_rowid=False,
)

hours = Table(
    "history_hours",  # one row per hour that has uplinks
    metadata,
    Column("hour", Integer, primary_key=True, autoincrement=False),
    # The time of the last write, or NULL if the hour's rollups include every uplink.
    Column("modified_at", Double, index=True),
)

rollups = Table(
    "history_rollups",
    metadata,
    Column("stream_id", Integer, primary_key=True),
    Column("hour", Integer, primary_key=True),
    Column("summary", Text, nullable=False),  # a `Rollup`, as a JSON array
    sqlite_with_rowid=False,
)

daily_rollups = Table(
    "history_daily_rollups",  # a row is up to date if all `rollups` of its day are
    metadata,
    Column("stream_id", Integer, primary_key=True),
    Column("day", Integer, primary_key=True),
    Column("summary", Text, nullable=False),  # a `Rollup`, as a JSON array
    sqlite_with_rowid=False,
)
