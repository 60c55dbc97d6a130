import os
import pty
import subprocess
import sys
import tracemalloc
from contextlib import suppress
from pathlib import Path

import pytest

from app.replay.engine import ReplayEngine
from app.replay.records import SensorSample
from domain.settings.stages import StageSettings
from domain.site.spec import SiteSpec, compile_site
from tests.app.replay.support import (
    AIR_EUI,
    START_TIME,
    build_door_flow,
    build_flow,
    build_site,
    build_uplink_line,
    run_sitewatch,
)

ROOT = Path(__file__).parents[3]
EXAMPLES = ROOT / "examples"
COMMAND = [sys.executable, "-c", "from app.cli.main import main; main()", "replay"]


@pytest.mark.parametrize(("name", "alert_count"), [("morning.jsonl", 2), ("morning.csv", 1)])
def test_example_recordings_produce_alerts(name, alert_count):
    result = run_sitewatch("replay", EXAMPLES / name, "--config", EXAMPLES / "site.yaml")
    assert result.exit_code == 0
    assert result.stdout.startswith(
        "2026-03-02 09:50:07  ALERT    VENTILATION_RECOMMEND  Lab: Open a window "
        "(CO2 1115 ppm > 1000)\n"
    )
    assert result.stdout.count("  ALERT  ") == alert_count


def test_summary_lists_alert_counts_and_conditions_without_data(replay):
    flows = [
        build_flow(),
        build_flow("Damp", measurementType="HUMIDITY"),
        build_flow("Elsewhere", rooms=[13]),
    ]
    recording = [build_uplink_line(START_TIME + 1800 * step, co2=1200) for step in range(4)] + [
        "oops\n"
    ]
    output = replay.run(recording, site=build_site(flows=flows)).stdout
    assert (
        "Flow Stale air: 2 alerts in 4 runs, "
        "first at 2026-03-16 09:00:10, last at 2026-03-16 10:00:10\n"
        "Flow Damp: 0 alerts in 4 runs\n"
        "  ask (humidity) never had data: no current reading\n"
        "Flow Elsewhere: never ran"
    ) in output
    assert "line 5 rejected" in output


def test_explain_prints_value_and_branch_of_each_node(replay):
    recording = [
        build_uplink_line(START_TIME, co2=1200),
        build_uplink_line(START_TIME + 60, co2=1300),
        build_uplink_line(START_TIME + 120, co2=900),
    ]
    output = replay.run(recording, "--explain", site=build_site()).stdout
    assert "TRUE     ask: co2 1200 > 1000 ppm\n    FIRED    tell\n" in output
    assert "HELD     tell (in cooldown)\n" in output
    assert "FALSE    ask: co2 900 > 1000 ppm\n    BLOCKED  tell\n" in output


def test_jsonl_trace_has_exactly_the_documented_keys(replay):
    output = replay(build_uplink_line(START_TIME, co2=1200), "--explain", site=build_site())
    [trace] = output.filter_kind("trace")
    assert list(trace) == ["kind", "room_id", "flow_id", "flow_name", "at", "steps"]
    assert trace["at"] == "2026-03-16T09:00:10.000000Z"


def test_control_characters_in_user_text_are_escaped(replay):
    control_text = "[red]\x1b]0;x\x07\n\x9b2J"
    site = build_site(
        rooms=[{"id": 12, "name": control_text}],
        flows=[build_flow(control_text, title=control_text)],
    )
    table = f'time,co2,"{control_text}"\n2026-03-16 09:00,1200\n2026-03-16 09:01,"{control_text}"\n'
    result = replay.run(table, "--explain", site=site)
    assert r"[red]\u001b]0;x\u0007\n\u009b2J" in result.stdout
    assert (result.stdout + result.stderr).replace("\n", "").isprintable()


@pytest.mark.parametrize(
    ("content", "options", "expected_message"),
    [
        ("a,b\n1,2\n", [], "time column"),
        ('[\n  {"topic": "a", "payload": {}}\n]\n', [], "jq -c"),
        (build_uplink_line(START_TIME), ["--until", "soon"], "--until='soon' must be a date"),
        (build_uplink_line(START_TIME), ["--room", "3"], "not for MQTT traffic"),
        (build_uplink_line(START_TIME), ["--since", "7d"], "only for history and"),
        (build_uplink_line(START_TIME), ["--encoding", "klingon"], "no encoding named"),
        (build_uplink_line(START_TIME), ["--config", "nowhere.yaml"], "nowhere.yaml: No such file"),
    ],
    ids=lambda value: value[:12] if isinstance(value, str) else "",
)
def test_invalid_input_or_option_reports_cause(replay, content, options, expected_message):
    result = replay.run(content, *options)
    assert (result.exit_code, result.stdout) == (1, "")
    assert expected_message in result.stderr


def test_unset_broker_password_variable_is_not_an_error(replay):
    brokers = [{"brokerUrl": "tcp://localhost", "password": "${NOT_SET_ANYWHERE}"}]
    assert replay(
        build_uplink_line(START_TIME, co2=1200), site=build_site(brokers=brokers)
    ).get_alert_times() == [START_TIME]


@pytest.fixture
def long_recording(tmp_path):
    path = tmp_path / "long.jsonl"
    path.write_text("".join(build_uplink_line(START_TIME + step, co2=1200) for step in range(2000)))
    return path


def test_closed_stdout_pipe_prints_no_error(long_recording):
    command = [*COMMAND, long_recording, "--format", "jsonl"]
    with subprocess.Popen(
        command, cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        assert process.stdout.readline().startswith(b'{"kind":"reading"')
        process.stdout.close()
        assert process.stderr.read() == b""


def test_progress_bar_is_written_to_terminal_stderr_only(long_recording):
    master_fd, slave_fd = pty.openpty()
    command, environ = [*COMMAND, long_recording], os.environ | {"TERM": "xterm"}
    with subprocess.Popen(
        command, cwd=ROOT, env=environ, stdout=subprocess.PIPE, stderr=slave_fd
    ) as process:
        os.close(slave_fd)
        terminal_output = b""
        with suppress(OSError), os.fdopen(master_fd, "rb", buffering=0) as terminal:
            while chunk := terminal.read(4096):
                terminal_output += chunk
        output = process.stdout.read()
    assert b"Replaying" in terminal_output and b"100%" in terminal_output
    assert b"Uplinks    2,000" in output and b"\x1b" not in output


@pytest.mark.parametrize("name", ["morning.jsonl", "morning.csv"])
def test_replay_does_not_import_faust(name):
    script = (
        "import sys; from app.cli.main import main; main(standalone_mode=False); "
        "print(sorted({'faust', 'aiokafka', 'topologies.pipeline'} & sys.modules.keys()))"
    )
    arguments = ["replay", EXAMPLES / name, "--config", EXAMPLES / "site.yaml"]
    output = subprocess.check_output(
        [sys.executable, "-c", script, *arguments], cwd=ROOT, text=True
    )
    assert "  ALERT  " in output
    assert output.splitlines()[-1] == "['topologies.pipeline']"


def test_memory_does_not_grow_with_the_input():
    spec = SiteSpec.model_validate(build_site(flows=[build_flow(), build_door_flow()]))
    site = compile_site(spec, StageSettings(), None)

    def measure_peak_memory(sample_count):
        samples = (
            SensorSample(index, START_TIME + 60 * index, AIR_EUI, 12, {"co2": 990.0 + index % 20})
            for index in range(sample_count)
        )
        tracemalloc.start()
        try:
            assert sum(1 for _ in ReplayEngine(site, traces=True).run(samples)) > sample_count
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert measure_peak_memory(10_000) < measure_peak_memory(2500) + 50_000
