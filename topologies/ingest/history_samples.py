"""Turns the earlier measurements that an uplink carries into uplinks of their own."""

from collections.abc import Iterator

from msgspec.structs import replace

from domain.settings.ingest import UplinkSettings
from topologies.ingest.parsing.fingerprint import hash_content
from topologies.ingest.parsing.parsed_uplink import ParsedUplink
from topologies.outputs import StageOutputs


def iter_sample_uplinks(
    uplink: ParsedUplink, settings: UplinkSettings, outputs: StageOutputs
) -> Iterator[tuple[float, ParsedUplink]]:
    """Yield the time and the uplink of each history sample of `uplink`, oldest first.

    A sample with an implausible time is counted in `outputs` and dropped: under the arrival time
    it would pass for a current reading.
    """
    for measured_at, sample in (uplink.classification.samples or {}).items():
        age_seconds = uplink.received_at - measured_at
        if not -settings.max_future_seconds <= age_seconds <= settings.max_age_seconds:
            outputs.discard_counts["sample_time_implausible"] += 1
        elif sample.values or sample.extras:
            yield (
                measured_at,
                replace(
                    uplink,
                    reported_at=measured_at,
                    values=sample.values,
                    extras=sample.extras,
                    classification=sample,
                    fingerprint=hash_content(measured_at, sample.values, sample.extras),
                    has_unique_fingerprint=True,
                    frame_fingerprint=None,
                    frame_counter=None,
                    may_repeat=False,
                ),
            )
