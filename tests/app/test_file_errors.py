"""A fault in a site or test file is reported once, with the expected format."""

import pytest

from app.rule_tests.runner import RuleTestFileSpec
from app.site_file import check_site_file, load_document
from domain.errors import InputError


def test_invalid_rule_does_not_hide_the_references_of_the_sheet(tmp_path):
    (tmp_path / "rooms.csv").write_text(
        "Room name,Sensor id,Reference\n,a1b2c3d4e5f60001,outdoor\n"
    )
    (tmp_path / "site.yaml").write_text(
        "sheet: rooms.csv\n"
        "rules:\n"
        "  - {id: a, when: co2 > 1000, severity: info.}\n"
        "  - {id: b, when: temperature > outdoor_temperature}\n"
    )
    [finding] = check_site_file(tmp_path / "site.yaml").findings
    assert finding.message.startswith("rules[0].severity: must be")


@pytest.mark.parametrize("text", ["06/01/2027 09:00", "06.01.2027", "2027/01/06", "Jan 6, 2027"])
def test_date_in_another_format_is_rejected_with_an_example(tmp_path, text):
    (tmp_path / "tests.yaml").write_text(f"site: site.yaml\nstart: {text}\n")
    with pytest.raises(InputError, match="start: must be a date and time such as 2027-01-31T09:00"):
        load_document(tmp_path / "tests.yaml", RuleTestFileSpec)
