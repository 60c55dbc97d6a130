"""The route that reports uplinks that were lost before they reached sitewatch."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, Query

from app.api.authorization import DeniedRooms, require_admin
from app.api.services import InjectedServices
from bridges.control_store.frame_loss import count_lost_frames_by_broker, find_lossy_sensors

router = APIRouter(prefix="/api/site", tags=["site"], dependencies=[Depends(require_admin)])


@router.get("/lost-frames")
def get_lost_frames(
    services: InjectedServices,
    denied_room_ids: DeniedRooms,
    limit: Annotated[int, Query(ge=1, le=10_000)] = 100,
) -> dict[str, list[dict[str, Any]]]:
    """Return the frame counter gaps per broker, and the `limit` sensors with the most."""
    with services.store.begin_read() as db:
        return {
            "brokers": [
                {"buildingId": building_id, "lostFrames": count}
                for building_id, count in count_lost_frames_by_broker(db)
            ],
            "sensors": [
                {
                    "devEui": row.dev_eui,
                    "brokerBuildingId": row.building_id,
                    "lostFrames": row.lost_frame_count,
                }
                for row in find_lossy_sensors(db, limit, denied_room_ids)
            ],
        }
