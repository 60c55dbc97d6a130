"""The settings sections of all stages, which a `Site` snapshot carries."""

from pydantic import BaseModel

from domain.settings.factory import FactorySettings
from domain.settings.flows import FlowSettings
from domain.settings.ingest import SensorHealthSettings, UplinkSettings
from domain.settings.notifications import NotificationSettings


class StageSettings(BaseModel):
    uplinks: UplinkSettings = UplinkSettings()
    sensors: SensorHealthSettings = SensorHealthSettings()
    flows: FlowSettings = FlowSettings()
    factory: FactorySettings = FactorySettings()
    notifications: NotificationSettings = NotificationSettings()
