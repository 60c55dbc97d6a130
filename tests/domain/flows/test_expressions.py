import pytest

from domain.flows.expressions import (
    ExpressionError,
    compile_expression,
    compute_dew_point,
    parse_expression,
    validate_names,
)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("co2", "column 1: expected one comparison"),
        ("door = 1", "column 6: invalid syntax"),
        ("1 < co2 < 3", "column 11: expected one comparison"),
        ("co2 > 1 and door == 1", "column 13: 'and' and 'or' are not allowed"),
        ("  co2.real > 1", "column 3: only numbers"),
        ("온도 + co2 ** 2 > 1", "column 6: only numbers"),
        ("round(co2) > 1", "column 1: only numbers"),
        ("co2 > 'text'", "column 7: only numbers"),
        ("co2 > [1][0]", "column 7: only numbers"),
        ("co2 in (1, 2)", "column 1: expected one comparison"),
        ("abs(co2, 1) > 1", "abs takes 1 argument"),
        ("co2 > 1e999", "column 7: a number must be below"),
        ("co2 > \0", "invalid syntax"),
        ("-" * 400 + "co2 > 1", "nest at most 20 deep"),
        ("(" * 240 + "co2" + ")" * 240 + " > 1", "invalid syntax"),
        ("co2 > 1" + " " * 500, "at most 500 characters"),
    ],
)
def test_invalid_expression_reports_column_and_cause(text, message):
    with pytest.raises(ExpressionError, match=message):
        parse_expression(text)


def test_unknown_name_suggests_nearest_name():
    with pytest.raises(ExpressionError, match=r"column 7: unknown name co2_limt; .* co2_limit\?"):
        validate_names(parse_expression("CO2 > co2_limt"), ["co2"], ["co2_limit"])
    with pytest.raises(ExpressionError, match="reads no metric"):
        validate_names(parse_expression("co2_limit > 1"), ["co2"], ["co2_limit"])


def test_constant_left_side_is_mirrored():
    compiled = compile_expression("max(limit, 2) * 2 <= co2", (("limit", 5.0),), frozenset({"co2"}))
    assert (compiled.operator, compiled.constant_limit, compiled.inputs) == ("GTE", 10, ("co2",))
    assert compiled.evaluate_sides([7.0]) == (7, 10)


def test_dew_point_matches_published_values():
    dew_points = [compute_dew_point(20, 50), compute_dew_point(20, 90), compute_dew_point(5, 100)]
    assert dew_points == pytest.approx([9.3, 18.3, 5], abs=0.06)
