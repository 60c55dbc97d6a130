"""The fields that are read from ChirpStack v4, ChirpStack v3 and The Things Stack.

Every field accepts None, which `decoding` substitutes for an invalid value.
"""

from typing import Annotated, Any

from msgspec import Meta, Struct, field

MAX_TEXT_LENGTH = 200

BoundedText = Annotated[str, Meta(max_length=MAX_TEXT_LENGTH)]
DecodedPayload = dict[str, float | bool | str | list[Any] | dict[str, Any] | None]
"""The output of the device's payload codec."""


class DeviceTags(Struct, gc=False):
    location: BoundedText | None = None
    point: BoundedText | None = None


class DeviceInfo(Struct, rename="camel", gc=False):
    dev_eui: BoundedText | None = None
    device_name: BoundedText | None = None
    application_id: BoundedText | None = None
    application_name: BoundedText | None = None
    device_profile_id: BoundedText | None = None
    device_profile_name: BoundedText | None = None
    tags: DeviceTags | None = None


class GatewayReception(Struct, gc=False):
    rssi: float | None = None
    channel_rssi: float | None = None
    snr: float | None = 0.0
    """The network server omits it when it is zero."""
    lora_snr: float | None = field(default=None, name="loRaSNR")
    time: BoundedText | None = None


class PresenceMarker(Struct, gc=False):
    """An object of which only the presence matters."""


class ModulationInfo(Struct, gc=False):
    fsk: PresenceMarker | None = None
    lr_fhss: PresenceMarker | None = field(default=None, name="lrFhss")
    lrfhss: PresenceMarker | None = None


class TransmissionInfo(Struct, gc=False):
    modulation: ModulationInfo | BoundedText | None = None
    data_rate: ModulationInfo | None = None


class ApplicationIds(Struct, gc=False):
    application_id: BoundedText | None = None


class EndDeviceIds(Struct, gc=False):
    dev_eui: BoundedText | None = None
    device_id: BoundedText | None = None
    application_ids: ApplicationIds | None = None


class VersionIds(Struct, gc=False):
    model_id: BoundedText | None = None


class ThingsStackUplink(Struct, gc=False):
    f_cnt: float | None = 0.0
    f_port: float | None = 0.0
    """The network server omits it when it is zero."""
    version_ids: VersionIds | None = None
    normalized_payload: list[Any] | dict[str, Any] | None = None
    frm_payload: str | None = None
    decoded_payload: DecodedPayload | None = None
    rx_metadata: list[GatewayReception | None] | None = None
    settings: TransmissionInfo | None = None


class UplinkEnvelope(Struct, rename="camel", gc=False):
    """The union of all envelope formats, so that one pass decodes a message and identifies it."""

    # ChirpStack v4
    deduplication_id: str | None = None
    time: BoundedText | None = None
    device_info: DeviceInfo | None = None
    # ChirpStack v3 and v4
    f_cnt: float | None = 0.0
    f_port: float | None = None
    data: str | None = None
    decoded: DecodedPayload | None = field(default=None, name="object")
    rx_info: list[GatewayReception | None] | None = None
    tx_info: TransmissionInfo | None = None
    # ChirpStack v3
    dev_eui: BoundedText | None = field(default=None, name="devEUI")
    device_name: BoundedText | None = None
    application_id: BoundedText | None = field(default=None, name="applicationID")
    application_name: BoundedText | None = None
    device_profile_id: BoundedText | None = field(default=None, name="deviceProfileID")
    device_profile_name: BoundedText | None = None
    tags: DeviceTags | None = None
    object_json: str | None = field(default=None, name="objectJSON")
    published_at: BoundedText | None = None
    # The Things Stack
    end_device_ids: EndDeviceIds | None = field(default=None, name="end_device_ids")
    received_at: BoundedText | None = field(default=None, name="received_at")
    uplink_message: ThingsStackUplink | None = field(default=None, name="uplink_message")
