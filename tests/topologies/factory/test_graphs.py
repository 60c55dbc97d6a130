from tests.topologies.factory.support import START_TIME, FactoryHarness, build_site


def build_timestamp(minute_and_second):
    return f"2026-06-01T10:{minute_and_second}Z"


def test_graph_item_aggregates_bucket_in_sample_time_order(harness):
    harness.send_factory_state(30, temperature=30, fire=0.7, fall=0.9)
    harness.send_factory_state(10, received_second=31, temperature=30, fire=0.9)
    harness.send_factory_state(20, received_second=32, temperature=20.5, humidity=None)
    harness.send_factory_state(20, received_second=33, temperature=99, humidity=60)
    harness.send_infra_state(40, node_count=2, cpu=10)
    harness.send_infra_state(50, cpu=20)
    harness.advance_to(300)
    item = harness.graphs["10:00"]

    assert (item["pk"], item["sk"]) == ("FACTORY#factory-a", "GRAPH#5M#" + build_timestamp("00:00"))
    assert (item["bucket_end"], item["created_at"]) == (
        build_timestamp("04:59.999"),
        build_timestamp("05:00"),
    )
    assert item["ttl"] == START_TIME + 300 + 48 * 3600
    assert item["sensor"]["temperature_celsius"] == {
        "unit": "celsius",
        "count": 3,
        "min": 20.5,
        "min_at": build_timestamp("00:20"),
        "max": 30,
        "max_at": build_timestamp("00:10"),
        "mean": 26.8333,
        "first": 30,
        "first_at": build_timestamp("00:10"),
        "last": 30,
        "last_at": build_timestamp("00:30"),
    }
    assert item["sensor"]["humidity_percent"]["max"] == 60
    ai_detection = item["ai_detection"]
    assert (ai_detection["max_score"], ai_detection["max_score_type"]) == (0.9, "fire_score")
    assert (ai_detection["max_score_at"], ai_detection["above_threshold_count"]) == (
        build_timestamp("00:10"),
        3,
    )
    assert ai_detection["by_type"]["fire_score"]["above_threshold_ratio"] == 0.6667
    assert ai_detection["by_type"]["fire_score"]["first_above_threshold_at"] == build_timestamp(
        "00:10"
    )
    assert ai_detection["by_type"]["bend_score"]["first_above_threshold_at"] is None
    assert item["infra"]["cpu_usage_percent"]["mean"] == 15
    nodes = [
        (node["node_id"], node["cpu_usage_percent"]["count"]) for node in item["infra"]["nodes"]
    ]
    assert nodes == [("w1", 2), ("w2", 1)]
    assert item["risk"]["score"]["count"] == 6 + 4
    assert (item["quality"]["collection_rate"], item["quality"]["missing_count"]) == (0.03, 97)


def test_first_second_of_bucket_is_included(harness):
    harness.send_factory_state(0, received_second=0.4, temperature=45)
    harness.advance_to(300)
    assert harness.graphs["10:00"]["sensor"]["temperature_celsius"]["max"] == 45


def test_late_data_rewrites_its_bucket(harness):
    harness.send_factory_state(0)
    harness.send_factory_state(298, received_second=302, temperature=45)
    assert harness.graphs["10:00"]["quality"]["source_count"] == 1
    harness.advance_to(600)
    assert harness.graphs["10:00"]["sensor"]["temperature_celsius"]["last"] == 45
    assert harness.graphs["10:00"]["updated_at"] == build_timestamp("06:00")
    assert harness.graphs["10:05"]["sensor"] == {}
    assert sum(bool(event.graph) for event in harness.outputs.factory_events) == 3


def test_quality_counts_readings_and_not_refreshes(harness):
    harness.send_both_states(0)
    harness.advance_to(900)
    assert harness.graphs["10:00"]["quality"]["source_count"] == 1
    empty_item = harness.graphs["10:10"]
    assert (empty_item["quality"]["source_count"], empty_item["quality"]["is_empty"]) == (0, True)
    assert empty_item["risk"]["score"]["max"] == 0


def test_empty_downtime_buckets_are_limited_to_retention_period(harness):
    harness.send_both_states(0)
    harness.skip_ticks_until(365 * 86400)
    harness.advance_to(365 * 86400 + 60)
    first_item, *empty_items = [
        event.graph for event in harness.outputs.factory_events if event.graph
    ]
    assert first_item["quality"]["source_count"] == 1
    assert len(empty_items) == 48 * 12
    item = empty_items[0]
    assert [item["sensor"], item["risk"], item["infra"], item["ai_detection"]["by_type"]] == [
        {}
    ] * 4
    assert item["ai_detection"]["max_score"] is None


def test_data_past_lateness_limit_is_discarded_and_counted():
    harness = FactoryHarness(build_site(late_hours=0.5))
    harness.send_both_states(0)
    harness.send_factory_state(3, received_second=300 + 1800)
    harness.send_factory_state(6, received_second=300 + 2100)
    harness.advance_to(7200)
    assert harness.graphs["10:00"]["quality"]["source_count"] == 2
    assert harness.outputs.discard_counts["too_late_for_graph"] == 1
    assert sum(key.startswith("bucket/") for key in harness.table) == 8
