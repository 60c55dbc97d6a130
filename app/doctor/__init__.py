"""`sitewatch doctor`: concurrent checks of all configured servers, with the worker's clients."""

import asyncio

from app.doctor.check import CheckResult, DiagnosticCheck
from app.doctor.receivers import check_receivers
from app.doctor.servers import build_broker_check, build_server_checks
from app.doctor.store import inspect_store
from app.settings import AppSettings
from app.site_file import load_site_file
from domain.site.inputs import InputSpec, add_input_filters
from domain.site.spec import DEFAULT_TOPICS, BrokerSpec, SiteSpec


async def run_diagnostics(settings: AppSettings, timeout_seconds: float) -> list[CheckResult]:
    """Check each server in `settings`, allowing each `timeout_seconds`, and return the results.

    No check creates or writes anything.
    """
    # Building the checks imports the client libraries, which must not count against the timeout.
    checks = list(build_server_checks(settings))
    site_results, server_results, receiver_results = await asyncio.gather(
        _check_site(settings, timeout_seconds),
        _run_checks(checks, timeout_seconds),
        check_receivers(settings, timeout_seconds),
    )
    return site_results + server_results + receiver_results


async def _check_site(settings: AppSettings, timeout_seconds: float) -> list[CheckResult]:
    """Check the site file, the control store, and the enabled brokers that they define."""
    spec: SiteSpec | None = None
    brokers: dict[int, BrokerSpec] = {}
    inputs: list[InputSpec] = []

    async def probe_site_file() -> str:
        nonlocal spec, inputs
        assert settings.site
        spec = load_site_file(settings.site, settings)
        brokers.update({broker.building_id: broker for broker in spec.brokers})
        inputs = spec.inputs
        return f"{settings.site} is valid"

    async def probe_store() -> str:
        nonlocal inputs
        message, stored_brokers, inputs = await asyncio.to_thread(inspect_store, settings, spec)
        brokers.update(stored_brokers)
        return message

    results = []
    if settings.site:
        site_check = DiagnosticCheck(
            "site file", probe_site_file, "SITEWATCH_SITE, with `sitewatch check`"
        )
        results.append(await site_check.run(timeout_seconds))
    store_setting = "SITEWATCH_STORE_URL" if settings.store.url else "SITEWATCH_DATA"
    results.append(
        await DiagnosticCheck("control store", probe_store, store_setting).run(timeout_seconds)
    )
    enabled_brokers = [broker for _, broker in sorted(brokers.items()) if broker.enabled]
    own_filters = {broker.building_id: broker.topic for broker in enabled_brokers}
    filters = add_input_filters(own_filters, DEFAULT_TOPICS, inputs)
    checks = [
        build_broker_check(broker, filters[broker.building_id], settings)
        for broker in enabled_brokers
    ]
    return results + await _run_checks(checks, timeout_seconds)


async def _run_checks(checks: list[DiagnosticCheck], timeout_seconds: float) -> list[CheckResult]:
    return await asyncio.gather(*(check.run(timeout_seconds) for check in checks))
