import gc
import json
import re
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from app.site_file import check_site_file, load_site_file
from app.site_file.document import MAX_BYTES, SiteDocument
from domain.errors import InputError
from domain.site.spec import SiteSpec
from tests.app.replay.support import build_flow, build_site, run_sitewatch

ROOT = Path(__file__).parents[3]
EXAMPLE = (ROOT / "examples" / "site.yaml").read_text()


@pytest.fixture
def write_site_file(tmp_path):
    def write_site_file(content):
        path = tmp_path / "site.yaml"
        content = yaml.safe_dump(content) if isinstance(content, dict) else content
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write_site_file


@pytest.fixture
def get_errors(write_site_file):
    def get_errors(content):
        report = check_site_file(write_site_file(content))
        assert report.spec is None
        return [f"{line}:{column} {message}" for line, column, message in report.findings]

    return get_errors


def test_example_and_documented_site_files_are_valid(write_site_file, monkeypatch):
    monkeypatch.setenv("MQTT_PASSWORD", "x")
    documented_site = re.search(
        r"```yaml\n(.*?)```", (ROOT / "docs" / "site-file.md").read_text(), re.S
    )[1]
    for content in (EXAMPLE, documented_site):
        report = check_site_file(write_site_file(content))
        assert report.spec.flows and report.findings == []


@pytest.mark.parametrize(
    "dev_eui", ["1234567890123456", "0000000000000012", "1234e56789012345", "0b00000000000011"]
)
def test_unquoted_dev_eui_is_preserved(write_site_file, dev_eui):
    text = f"rooms: [{{id: 1, sensors: [{dev_eui}]}}]\nsensors:\n  {dev_eui}: {{intervalSec: 60}}"
    spec = load_site_file(write_site_file(text))
    assert spec.rooms[0].sensors == list(spec.sensors) == [dev_eui]


@pytest.mark.parametrize("text", ["no", "True", "1.10", "007", "1e3", "12", "2026-03-02", "0x1F"])
def test_unquoted_text_is_preserved(write_site_file, text):
    content = EXAMPLE.replace("Lab", text).replace("Open a window", text)
    spec = load_site_file(
        write_site_file(content.replace("# password: ${MQTT_PASSWORD}", f"password: {text}"))
    )
    assert spec.rooms[0].name == spec.brokers[0].password == text
    assert str(spec.flows[0].nodes[2].node_config["alertTitle"]) == text


def test_encoding_and_format_variants_load_the_same_spec(write_site_file):
    content = EXAMPLE.replace("Lab", "연구실 🧪")
    expected = load_site_file(write_site_file(content))
    assert expected.flows[1].schedules[0].end_time == "18:00:00"
    for variant in (
        content.replace('"09:00:00"', "9:00").replace('"18:00:00"', "18:00:00"),
        "\ufeff" + content.replace("\n", "\r\n"),
        content.encode("utf-16"),
        content.replace("a1b2c3d4e5f60001", "A1:B2:C3:D4:E5:F6:00:01") + "ranges:\nfactories:\n",
        content.replace("rooms: [12]", "rooms: 12").replace("Asia/Seoul", "asia/seoul"),
        json.dumps(yaml.safe_load(content), indent="\t"),
        json.dumps(yaml.safe_load(content), separators=(",", ":")),
        expected.model_dump_json(),
    ):
        assert load_site_file(write_site_file(variant)).model_dump() == expected.model_dump()


def test_anchors_and_merge_keys_are_supported(write_site_file):
    spec = load_site_file(
        write_site_file("rooms:\n- &lab {id: 1, buildingId: 7}\n- {<<: *lab, id: 2}")
    )
    assert [(room.id, room.building_id) for room in spec.rooms] == [(1, 7), (2, 7)]


def test_all_errors_are_reported_with_their_positions(get_errors):
    text = (
        "timezon: UTC\n"
        "rooms:\n"
        "  - {id: twelve}\n"
        "  - {id: 1, sensors: [a1b2c3d4e5f60001], nme: Lab}\n"
        "  - {id: 2, sensors: [A1B2C3D4E5F60001], id: 3}\n"
    ) + EXAMPLE[EXAMPLE.index("flows:") :].replace("windowSec: 900", "windowSec: 9, z: 1")
    assert [error.split(":")[:2] for error in get_errors(text)] == [
        ["1", "1 timezon"],
        ["3", "10 rooms[0].id"],
        ["4", "42 rooms[1].nme"],
        ["5", "23 rooms[2].sensors[0]"],
        ["5", "42 id"],
        ["15", "95 flows[0].nodes[1].nodeConfig.windowSec"],
        ["15", "101 flows[0].nodes[1].nodeConfig.z"],
    ]
    assert get_errors(text)[0].endswith("unknown key; did you mean timezone?")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("- a", "the file: must be a mapping"),
        ("a: 1\n---\nb: 2", "single document"),
        ("rooms:\n\t- id: 1", "not tabs"),
        ("brokers: [{password: ${A}}]", "put quotes"),
        ("rooms: [{name: 연구실}]".encode("cp949"), "UTF-8"),
        ("rooms: !!python/object/apply:os.getcwd []", "tags are not read"),
        ("timezone: Mars/Olympus", "time zone"),
        ("timezone: ../../etc", "time zone"),
        ("rooms: [{id: 1}, {id: 1}]", "listed twice"),
        ("rooms: [{id: 0}]", "greater than or equal to 1"),
        ("rooms: [{id: 1, building_id: 1}]", "did you mean buildingId?"),
        ("rooms: [{id: 1, sensors: [a1b2c3d4e5f6001]}]", "16 hexadecimal digits"),
        ("sensors: {a1b2c3d4e5f60001: {}, A1B2C3D4E5F60001: {}}", "listed twice"),
        ("ranges: {co2: {min: 5, max: 1}}", "min must not be above max"),
        ("ranges: {co2: {max: nan}}", "finite"),
        ("factories: [../a]", "letters, digits"),
        ("brokers: [{brokerUrl: 'tcp://a'}, {brokerUrl: 'tcp://b'}]", "already has a broker"),
        ("brokers: [{brokerUrl: 'localhost:1883'}]", "scheme://host:port"),
        ("brokers: [{brokerUrl: 'tcp://a:99999'}]", "scheme://host:port"),
        ("brokers: [{brokerUrl: 'tcp://a', topic: 'a/#/b'}]", "# must come last"),
        ("brokers: [{brokerUrl: 'tcp://a', topic: [a+]}]", "whole level"),
        ({"flows": [build_flow() | {"id": "a"}, build_flow() | {"id": "a"}]}, "a is used twice"),
        ({"flows": [build_flow()] * 101}, "over 100 active flows"),
        ({"templates": [build_flow()]}, "templates[0].rooms: unknown key"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_error_message_names_the_cause(get_errors, content, cause):
    assert cause in "\n".join(get_errors(content))


def test_files_exceeding_a_limit_are_rejected(get_errors):
    exponential_aliases = "a0: &a0 [x, x]\n" + "".join(
        f"a{index}: &a{index} [*a{index - 1}, *a{index - 1}]\n" for index in range(1, 30)
    )
    nested_aliases = "a0: &a0 []\n" + "".join(
        f"a{index}: &a{index} [*a{index - 1}]\n" for index in range(1, 999)
    )
    assert "aliases expand" in get_errors(exponential_aliases)[0]
    assert "levels deep" in get_errors(nested_aliases)[0]
    assert "levels deep" in get_errors("- " * 1_000_000)[0]
    assert "nest" in get_errors("[" * 1_000_000)[0]
    assert "no anchor" in get_errors("rooms: &self [*self]")[0]
    assert "larger than" in get_errors("#" * (MAX_BYTES + 1))[0]


@pytest.mark.parametrize(
    "broker",
    [
        "brokerUrl: tcp://user:hunter2@host",
        "brokerUrl: tcp://user:hunter2@${HOST}",
        "password: [hunter2]",
        "password: *hunter2",
        "password: !hunter2 x",
        'password: "hunter2',
        "password: @hunter2",
        "password: hunter2: x",
        "pasword: hunter2",
        "{password: x,hunter2}",
        "{password:hunter2}",
    ],
)
def test_error_messages_do_not_contain_secrets(write_site_file, broker):
    with pytest.raises(InputError, match=r"site\.yaml:\d+:\d+: error") as error:
        load_site_file(write_site_file(f"brokers:\n  - {broker}\n"))
    assert "hunter2" not in str(error.value)


_KEYS = [field.alias for field in SiteSpec.model_fields.values()]
_KEYS += ["id", "min", "co2", "nodes", "nodeConfig", "brokerUrl", "<<", "a1b2c3d4e5f60001", ""]
_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda children: (
        st.lists(children, max_size=3)
        | st.dictionaries(st.sampled_from(_KEYS), children, max_size=3)
    ),
    max_leaves=8,
)


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(st.data())
def test_arbitrary_value_yields_a_spec_or_findings(tmp_path_factory, data):
    content = container = yaml.safe_load(EXAMPLE)
    while True:
        key = data.draw(
            st.sampled_from(
                list(container) if isinstance(container, dict) else range(len(container))
            )
        )
        if not (
            container[key] and isinstance(container[key], dict | list) and data.draw(st.booleans())
        ):
            break
        container = container[key]
    key = data.draw(st.sampled_from([key, *_KEYS])) if isinstance(container, dict) else key
    container[key] = data.draw(_VALUES)
    path = tmp_path_factory.getbasetemp() / "any.yaml"
    path.write_text(yaml.safe_dump(content))
    report = check_site_file(path)
    assert report.spec or report.findings


def test_check_exit_code_reflects_errors_and_warnings(write_site_file):
    assert run_sitewatch("check", write_site_file(build_site()), "--strict").exit_code == 0

    brokers = [{"brokerUrl": "tcp://${NOT_SET_ANYWHERE}", "password": "hunter2"}]
    flows = [build_flow(rooms=[]), build_flow(rooms=[13])]
    path = write_site_file(
        build_site(brokers=brokers, flows=flows, ranges={"temprature": {}, "battery": {}})
    )
    result = run_sitewatch("check", path)
    assert (result.exit_code, result.stdout.count(": warning: ")) == (0, 6)
    assert "did you mean temperature?" in result.stdout and "hunter2" not in result.stdout
    assert run_sitewatch("check", path, "--strict").exit_code == 1

    result = run_sitewatch("check", write_site_file('"\\e[2J": 1'))
    assert result.exit_code == 1
    assert result.stdout.startswith(f"{path}:1:1: error: \\u001b[2J: unknown key")


def test_document_has_no_reference_cycles():
    gc.collect()
    document = SiteDocument(EXAMPLE.encode())
    assert document.create_finding(("rooms", 0, "id"), "").line > 1
    del document
    assert gc.collect() == 0


@pytest.mark.parametrize(
    ("operator", "limit", "expects_warning"),
    [("GT", 1000, True), ("GTE", 1000, False), ("LT", 400, True), ("EQ", 500, False)],
)
def test_limit_outside_the_valid_range_yields_a_warning(
    write_site_file, operator, limit, expects_warning
):
    flows = [build_flow(operator=operator, threshold=limit)]
    report = check_site_file(
        write_site_file(build_site(flows=flows, ranges={"co2": {"min": 400, "max": 1000}}))
    )
    assert ["never TRUE" in finding.message for finding in report.findings] == [
        True
    ] * expects_warning
