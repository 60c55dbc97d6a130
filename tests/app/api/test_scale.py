"""The number of SQL statements per request is independent of the site's size."""

from benchmarks.api import measure_api


async def test_statement_count_is_independent_of_room_count(monkeypatch):
    monkeypatch.setattr("gc.freeze", lambda: None)
    small_site_counts, large_site_counts = [
        {
            name: cost["statements"]
            for name, cost in (await measure_api(room_count, repeats=1)).items()
        }
        for room_count in (3, 60)
    ]
    assert (
        small_site_counts == large_site_counts and small_site_counts["GET /api/site/overview"] > 0
    )
