"""Routes that run an unsaved flow on recorded data."""

import asyncio
import shutil
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Annotated, Any, Literal

import msgspec
from fastapi import APIRouter, Depends, FastAPI, Form, Query, Request, Response, UploadFile
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError

from app.api.audit import skip_audit
from app.api.authorization import require_room_access
from app.api.errors import ApiError
from app.api.flow_rules import build_validation_scope, raise_for_faults
from app.api.models import RoomId
from app.api.routes.history import InjectedHistory
from app.api.services import ApiServices, InjectedServices
from app.replay.backtest import BacktestJob, BacktestResult
from app.replay.subprocess_runner import run_in_subprocess
from app.replay.table import CsvOptions
from domain.flows.spec import FlowSpec
from domain.flows.validation import validate_flow
from domain.site.rules import RuleSpec

TIMEOUT_SECONDS = 60
MAX_HISTORY_HOURS = 31 * 24


@asynccontextmanager
async def _init_backtest_lock(api: FastAPI) -> AsyncIterator[None]:
    api.state.backtest_lock = asyncio.Lock()
    yield


router = APIRouter(
    prefix="/api/site/rooms/{roomId}/backtest",
    tags=["flows"],
    dependencies=[Depends(require_room_access), Depends(skip_audit)],
    lifespan=_init_backtest_lock,
)


@router.post("", response_model=dict[str, Any])
async def backtest_history(
    request: Request,
    services: InjectedServices,
    history: InjectedHistory,
    room_id: RoomId,
    draft: FlowSpec,
    hours: Annotated[float, Query(gt=0, le=MAX_HISTORY_HOURS)] = 7 * 24,
) -> Response:
    """Replay the last `hours` of `roomId` through the draft flow. Nothing is saved or sent."""
    backtest_job = await run_in_threadpool(_build_backtest_job, services, room_id, draft)
    now = time.time()
    return await _run_backtest(
        request, partial(backtest_job.run_on_history, history, now - hours * 3600, now)
    )


@router.post("/rule", response_model=dict[str, Any])
async def backtest_rule(
    request: Request,
    services: InjectedServices,
    history: InjectedHistory,
    room_id: RoomId,
    rule: RuleSpec,
    hours: Annotated[float, Query(gt=0, le=MAX_HISTORY_HOURS)] = 7 * 24,
) -> Response:
    """Replay the last `hours` of `roomId` through the draft `rule`, whatever rooms it selects."""
    return await backtest_history(request, services, history, room_id, rule.build_flow(), hours)


@router.post("/upload", response_model=dict[str, Any])
async def backtest_file(
    request: Request,
    services: InjectedServices,
    room_id: RoomId,
    flow: Annotated[str, Form(description="The draft, as JSON.")],
    file: UploadFile,
    kind: Annotated[Literal["flow", "rule"], Form(description="What `flow` holds.")] = "flow",
    dates: Annotated[Literal["dmy", "mdy"] | None, Form()] = None,
    decimal: Annotated[Literal["point", "comma"] | None, Form()] = None,
    encoding: Annotated[Literal["utf-8-sig", "utf-16", "cp1252"], Form()] = "utf-8-sig",
) -> Response:
    """Replay `file` (CSV, or MQTT messages in JSON Lines) through the draft `flow`."""
    try:
        if kind == "rule":
            draft = RuleSpec.model_validate_json(flow).build_flow()
        else:
            draft = FlowSpec.model_validate_json(flow)
    except ValidationError as error:
        raise RequestValidationError(error.errors()) from None
    backtest_job = await run_in_threadpool(_build_backtest_job, services, room_id, draft)
    csv_options = CsvOptions(room_id, dates=dates, decimal=decimal)
    with NamedTemporaryFile(prefix="sitewatch-backtest-") as temporary_file:
        await asyncio.to_thread(lambda: shutil.copyfileobj(file.file, temporary_file))
        temporary_file.flush()
        return await _run_backtest(
            request,
            partial(backtest_job.run_on_file, Path(temporary_file.name), encoding, csv_options),
        )


def _build_backtest_job(services: ApiServices, room_id: int, draft: FlowSpec) -> BacktestJob:
    with services.store.begin_read() as db:
        # No room_id: a file may contain metrics that the room does not report.
        scope = build_validation_scope(services, db)
    raise_for_faults(validate_flow(draft, scope), "FLOW_VALIDATION_FAILED")
    site = replace(services.site(), flows={}, brokers={}, factories=())
    return BacktestJob(site, room_id, draft, list(scope.added_metrics))


async def _run_backtest(request: Request, run_job: Callable[[], BacktestResult]) -> Response:
    """Call `run_job` in a subprocess, one at a time, for at most `TIMEOUT_SECONDS`."""
    lock: asyncio.Lock = request.app.state.backtest_lock
    if lock.locked():
        raise ApiError(429, "another backtest is running; try again in a moment")
    try:
        async with lock, asyncio.timeout(TIMEOUT_SECONDS):
            result = await run_in_subprocess(run_job)
    except TimeoutError:
        raise ApiError(
            413,
            f"the backtest was stopped after {TIMEOUT_SECONDS} s; try less data",
        ) from None
    return Response(msgspec.json.encode(result), media_type="application/json")
