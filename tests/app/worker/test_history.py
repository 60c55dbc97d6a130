"""The SQL history in a real worker."""

from domain.topics import Topic
from tests.app.worker.test_alarms import SENSORS, create_single_partition_stack, publish_co2
from tests.support.polling import wait_until

READING_AGES = {600: 3 * 86_400, 700: 86_400, 800: 60}
"""By value, in seconds."""


def test_sink_stores_readings_that_kafka_already_holds_and_new_ones(tmp_path, kafka):
    sensor = SENSORS[0]

    def read_values(worker):
        path = "/api/site/history?roomId=1&metric=co2&hours=240&points=10"
        charts = worker.send_request(path)[1]
        assert charts["source"] == "sql"
        return {
            value
            for series in charts["series"]
            for _, minimum, _, maximum in series["points"]
            for value in (minimum, maximum)
        }

    site = {"rooms": [{"id": 1, "sensors": [sensor]}]}
    with create_single_partition_stack(tmp_path, site, kafka) as stack:
        worker = stack.create_worker(roles="agents,api").start()
        for value, age_seconds in READING_AGES.items():
            publish_co2(stack, sensor, value, age_seconds)
        wait_until(lambda: len(stack.read_records(Topic.READINGS)) == len(READING_AGES))
        assert read_values(worker) == set()
        assert worker.stop() == 0

        worker = stack.create_worker().start()
        wait_until(lambda: read_values(worker) == {*READING_AGES}, describe=worker.read_log)
        publish_co2(stack, sensor, 900, 6 * 86_400)
        wait_until(lambda: read_values(worker) == {*READING_AGES, 900}, describe=worker.read_log)
