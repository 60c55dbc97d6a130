"""Builders of uplinks in the four supported network server envelope formats."""

from base64 import b64encode
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from hashlib import blake2b
from typing import Any, Literal, NamedTuple
from uuid import UUID

import msgspec

from domain.times import format_time

EnvelopeFormat = Literal["chirpstack_v4", "chirpstack_v3", "chirpstack_v3_json", "things_stack"]

_APPLICATION = "indoor-air"
_APPLICATION_ID = "3e0b6a54-91c7-4f2d-8a36-0d5c7b1e9f42"
_GATEWAY = "0a1b2cfffe300001"
_FREQUENCY = 922_100_000
_PORT = 85


class SimulatedMessage(NamedTuple):
    topic: str
    payload: bytes


@dataclass(frozen=True, slots=True)
class _UplinkFrame:
    dev_eui: str
    name: str
    time: str | None
    counter: int
    values: Mapping[str, object]
    tags: Mapping[str, str]
    rssi: int
    snr: float
    id: UUID
    data: str


def build_uplink(
    dev_eui: str,
    measured_at: float | None,
    values: Mapping[str, object],
    *,
    counter: int = 0,
    name: str | None = None,
    envelope: EnvelopeFormat = "chirpstack_v4",
    tags: Mapping[str, str] | None = None,
    rssi: int = -78,
    snr: float = 8.5,
) -> SimulatedMessage:
    """Return the MQTT message in which `dev_eui` reports `values`, in the format `envelope`.

    If `measured_at` is None, the uplink has no timestamp. Equal arguments give identical bytes,
    which is a duplicate. A different `measured_at`, `counter` or `values` gives a distinct uplink.
    """
    digest = blake2b(
        repr((dev_eui, measured_at, counter, values)).encode(), digest_size=32
    ).digest()
    frame = _UplinkFrame(
        dev_eui=dev_eui,
        name=f"sensor-{dev_eui[-4:]}" if name is None else name,
        time=None if measured_at is None else format_time(measured_at),
        counter=counter,
        values=values,
        tags=tags or {},
        rssi=rssi,
        snr=snr,
        id=UUID(bytes=digest[:16], version=4),
        data=_encode_base64(digest[16:]),
    )
    topic, body = _BUILDERS[envelope](frame)
    return SimulatedMessage(
        topic, msgspec.json.encode({key: value for key, value in body.items() if value is not None})
    )


def _encode_base64(data: bytes) -> str:
    return b64encode(data).decode()


def _build_chirpstack_v4(frame: _UplinkFrame) -> tuple[str, dict[str, Any]]:
    return f"application/{_APPLICATION_ID}/device/{frame.dev_eui}/event/up", {
        "deduplicationId": frame.id,
        "time": frame.time,
        "deviceInfo": {
            "tenantId": "7c25d1f8-40ab-4e69-b3d2-6f81a9c0e517",
            "tenantName": "Example site",
            "applicationId": _APPLICATION_ID,
            "applicationName": _APPLICATION,
            "deviceProfileId": "b94e2c71-58d3-4a0f-97e6-12c8f5d3a6b0",
            "deviceProfileName": "Indoor ambience sensor",
            "deviceName": frame.name,
            "devEui": frame.dev_eui,
            "deviceClassEnabled": "CLASS_A",
            "tags": frame.tags,
        },
        "devAddr": frame.dev_eui[-8:],
        "adr": True,
        "dr": 5,
        "fCnt": frame.counter,
        "fPort": _PORT,
        "confirmed": False,
        "data": frame.data,
        "object": frame.values,
        "rxInfo": [
            {
                "gatewayId": _GATEWAY,
                "uplinkId": frame.id.time_mid,
                "nsTime": frame.time,
                "rssi": frame.rssi,
                "snr": frame.snr,
                "channel": 2,
                "location": {},
                "context": "AAAAAQ==",
                "crcStatus": "CRC_OK",
            }
        ],
        "txInfo": {
            "frequency": _FREQUENCY,
            "modulation": {
                "lora": {"bandwidth": 125_000, "spreadingFactor": 7, "codeRate": "CR_4_5"}
            },
        },
        "regionConfigId": "kr920",
    }


def _build_chirpstack_v3(frame: _UplinkFrame) -> tuple[str, dict[str, Any]]:
    return f"application/7/device/{frame.dev_eui}/event/up", {
        "applicationID": "7",
        "applicationName": _APPLICATION,
        "deviceName": frame.name,
        "devEUI": frame.dev_eui,
        "rxInfo": [
            {
                "gatewayID": gateway_id,
                "uplinkID": frame.id,
                "name": f"roof-{gateway_id[-1]}",
                "time": frame.time,
                "rssi": frame.rssi - attenuation_db,
                "loRaSNR": frame.snr - attenuation_db / 4,
                "location": {"latitude": 35.1402, "longitude": 126.9341, "altitude": 48},
            }
            for gateway_id, attenuation_db in ((_GATEWAY, 0), (f"{_GATEWAY[:-1]}2", 14))
        ],
        "txInfo": {"frequency": _FREQUENCY, "dr": 5},
        "adr": True,
        "fCnt": frame.counter,
        "fPort": _PORT,
        "data": frame.data,
        "object": frame.values,
        "tags": frame.tags,
    }


def _build_chirpstack_v3_json(frame: _UplinkFrame) -> tuple[str, dict[str, Any]]:
    topic, body = _build_chirpstack_v3(frame)
    return topic, body | {
        "devEUI": _encode_base64(bytes.fromhex(frame.dev_eui)),
        "rxInfo": [
            {
                "gatewayID": _encode_base64(bytes.fromhex(_GATEWAY)),
                "time": None,
                "timeSinceGPSEpoch": None,
                "rssi": frame.rssi,
                "loRaSNR": frame.snr,
                "channel": 2,
                "location": {"latitude": 35.1402, "longitude": 126.9341, "altitude": 48},
                "fineTimestampType": "NONE",
                "context": "AAAAAQ==",
                "uplinkID": _encode_base64(frame.id.bytes),
                "crcStatus": "CRC_OK",
            }
        ],
        "txInfo": {
            "frequency": _FREQUENCY,
            "modulation": "LORA",
            "loRaModulationInfo": {"bandwidth": 125, "spreadingFactor": 7, "codeRate": "4/5"},
        },
        "dr": 5,
        "object": None,
        "objectJSON": msgspec.json.encode(frame.values).decode() if frame.values else "",
        "confirmedUplink": False,
        "publishedAt": frame.time,
    }


def _build_things_stack(frame: _UplinkFrame) -> tuple[str, dict[str, Any]]:
    return f"v3/{_APPLICATION}@example/devices/eui-{frame.dev_eui}/up", {
        "end_device_ids": {
            "device_id": frame.name,
            "application_ids": {"application_id": _APPLICATION},
            "dev_eui": frame.dev_eui.upper(),
            "dev_addr": frame.dev_eui[-8:].upper(),
        },
        "correlation_ids": [f"gs:uplink:{frame.id.hex[:26].upper()}"],
        "received_at": frame.time,
        "uplink_message": {
            "session_key_id": "AYbP3kX0l5u1Qe7sVd2hZg==",
            "f_port": _PORT,
            "f_cnt": frame.counter,
            "frm_payload": frame.data,
            "decoded_payload": frame.values,
            "rx_metadata": [
                {
                    "gateway_ids": {"gateway_id": "roof-1", "eui": _GATEWAY.upper()},
                    "timestamp": frame.id.time_low,
                    "rssi": frame.rssi,
                    "channel_rssi": frame.rssi,
                    "snr": frame.snr,
                    "received_at": frame.time,
                }
            ],
            "settings": {
                "data_rate": {
                    "lora": {"bandwidth": 125_000, "spreading_factor": 7, "coding_rate": "4/5"}
                },
                "frequency": str(_FREQUENCY),
            },
            "received_at": frame.time,
            "consumed_airtime": "0.066816s",
            "network_ids": {"net_id": "000000", "tenant_id": "example", "cluster_id": "local"},
        },
    }


_BUILDERS: Mapping[EnvelopeFormat, Callable[[_UplinkFrame], tuple[str, dict[str, Any]]]] = {
    "chirpstack_v4": _build_chirpstack_v4,
    "chirpstack_v3": _build_chirpstack_v3,
    "chirpstack_v3_json": _build_chirpstack_v3_json,
    "things_stack": _build_things_stack,
}
ENVELOPE_FORMATS = tuple(_BUILDERS)
