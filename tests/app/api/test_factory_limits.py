PATH = "/api/site/factories/cold-store/limits"
LIMITS = {"infra": False, "interval": 60, "temperature": {"highFrom": -18, "highTo": -12}}


async def test_limits_are_stored_applied_and_removed(api):
    assert (await api.get(PATH)).status_code == 404
    await api.send_json("PUT", PATH, LIMITS)
    assert await api.get_json(PATH) == LIMITS
    site = await api.refresh_site()
    settings = site.get_factory_settings("cold-store")
    assert site.factories == ("cold-store",)
    assert (settings.temperature_critical, settings.stale_seconds) == (-12, 180)

    for invalid_limits in ({"temperature": {"highFrom": 1}}, {"temprature": {}}):
        assert (await api.put(PATH, json=invalid_limits)).status_code == 400
    await api.send_json("DELETE", PATH)
    site = await api.refresh_site()
    assert not site.factories and not site.factory_settings
