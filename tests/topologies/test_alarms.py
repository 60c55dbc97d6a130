from topologies.alarms import build_cleared_alarm, build_open_alarm

OPEN_ALARM = build_open_alarm("id-1", "SENSOR_STUCK", "Stuck", 100.0, [{"value": 1}], room_id=12)


def test_cleared_alarm_keeps_id_subject_and_opening_time():
    cleared = build_cleared_alarm(OPEN_ALARM, 160.0, [{"cleared": "recovered"}])
    assert (cleared.id, cleared.room_id, cleared.opened_at) == ("id-1", 12, 100.0)
    assert (cleared.state, cleared.at) == ("cleared", 160.0)
    assert cleared.trace == [{"cleared": "recovered"}]
    assert (OPEN_ALARM.state, OPEN_ALARM.at, OPEN_ALARM.trace) == ("open", 100.0, [{"value": 1}])


def test_alarm_never_clears_before_it_opened():
    assert build_cleared_alarm(OPEN_ALARM, 40.0).at == 100.0
