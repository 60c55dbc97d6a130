"""The radio quality of a LoRaWAN uplink."""

import math

from topologies.ingest.parsing.envelopes import GatewayReception, ModulationInfo, TransmissionInfo


def add_radio_quality(
    extras: dict[str, float],
    gateways: list[GatewayReception | None],
    transmission: TransmissionInfo | None,
    is_v3: bool,
) -> None:
    """Add `rssi` and `snr` to `extras`, both from the gateway with the highest RSSI."""
    best_gateway, best_rssi = None, -math.inf
    for gateway in gateways:
        if gateway is not None:
            rssi = gateway.channel_rssi if gateway.rssi is None else gateway.rssi
            if rssi is not None and rssi > best_rssi:
                best_gateway, best_rssi = gateway, rssi
    if best_gateway is None:
        return
    extras["rssi"] = best_rssi
    modulation = transmission and (transmission.modulation or transmission.data_rate)
    if type(modulation) is ModulationInfo:
        is_lora = not (modulation.fsk or modulation.lr_fhss or modulation.lrfhss)
    else:
        is_lora = modulation not in ("FSK", "LR_FHSS")
    snr = best_gateway.lora_snr if is_v3 else best_gateway.snr
    if snr is not None and is_lora:
        extras["snr"] = snr
