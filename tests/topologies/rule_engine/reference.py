"""A naive reference implementation of flows, which recomputes everything from all readings."""

import operator
from fractions import Fraction
from itertools import pairwise
from math import isclose

COMPARATORS = {
    "GT": operator.gt,
    "GTE": operator.ge,
    "LT": operator.lt,
    "LTE": operator.le,
    "EQ": isclose,
    "NEQ": lambda value, limit: not isclose(value, limit),
}


def evaluate_condition(node, readings, now):
    """Return (passed, value, time of the newest reading used), or None for no data."""
    node_type, metric = node["nodeType"], node["measurementType"]
    limit = node.get("threshold", node.get("average", node.get("gradient")))
    current_seconds = 48 * 3600 if metric == "door" else 65 * 60
    rows = sorted((row for row in readings if row[2] == metric), key=lambda row: row[0])
    if "windowSec" in node:
        rows = [row for row in rows if row[0] >= now - node["windowSec"]]
    is_room_wide = node_type == "AVERAGE" and metric != "tvoc"

    def is_passing(value):
        return COMPARATORS[node["operator"]](value, limit)

    results, too_short = [], False
    for sensor in {"" if is_room_wide else row[1] for row in rows}:
        series = [(row[0], row[3]) for row in rows if is_room_wide or row[1] == sensor]
        (first_at, first), (last_at, value) = series[0], series[-1]
        if node_type == "AVERAGE":
            if node["windowSec"] > 3600 and last_at - first_at < node["windowSec"] / 2:
                too_short = True
                continue
            value = float(sum(Fraction(reading) for _, reading in series) / len(series))
        elif node_type == "GRADIENT":
            if last_at - first_at < node["windowSec"] / 2:
                continue
            value = (value - first) / (last_at - first_at)
        elif now - last_at > current_seconds:
            continue
        elif node_type == "DURATION" and is_passing(value):
            run_start = last_at
            for (later, _), (earlier, earlier_value) in pairwise(reversed(series)):
                if not is_passing(earlier_value) or later - earlier > current_seconds:
                    break
                run_start = earlier
            if (now if metric == "door" else last_at) - run_start < node["durationSec"]:
                too_short = True
                continue
        results.append((is_passing(value), last_at, sensor, value))
    if not results or (too_short and not max(results)[0]):
        return None
    passed, timestamp, _, value = max(results)
    if passed:
        value = max((abs(result[3] - limit), result) for result in results if result[0])[1][3]
    return passed, value, now if metric == "door" else timestamp


def evaluate_flow(nodes, edges, readings, now):
    """Return the condition results that led to each reached ALERT. `nodes` are in order."""
    branch_by_node, unknown, cited_results, results = {"start": True}, set(), {"start": {}}, {}

    def find_paths(key):
        if key == "start":
            return [set()]
        return [
            path | {(source, branch)}
            for source, target, branch in edges
            if target == key
            for path in find_paths(source)
        ]

    for key, node in nodes.items():
        inputs = [(source, branch) for source, target, branch in edges if target == key]
        taken_inputs = [source for source, branch in inputs if branch_by_node.get(source) == branch]
        cited_results[key] = {
            cited_key: result
            for source in taken_inputs
            for cited_key, result in cited_results[source].items()
        }
        if not taken_inputs and any(source in unknown for source, _ in inputs):
            unknown.add(key)
        elif taken_inputs and node["nodeType"] in ("OR", "ALERT"):
            branch_by_node[key] = True
        elif taken_inputs and (result := evaluate_condition(node, readings, now)):
            branch_by_node[key] = result[0]
            results[key] = cited_results[key][key] = result
        elif taken_inputs:
            unknown.add(key)
        elif node["nodeType"] == "OR" and all(
            branch_by_node.get(source) == branch
            for source, branch in set.intersection(*find_paths(key))
        ):
            branch_by_node[key] = False
            cited_results[key] = {
                source: results[source]
                for path in find_paths(key)
                for source, _ in path
                if source in results
            }
    return {
        key: cited_results[key]
        for key in nodes
        if nodes[key]["nodeType"] == "ALERT" and key in branch_by_node
    }


def compute_alerts(nodes, edges, events):
    """Return (time, title, the sorted values and branches of its conditions) of each alert."""
    readings, last_alert_by_cause, alerts, newest = [], {}, [], float("-inf")
    runs_on_ticks = any(node.get("measurementType") == "door" for node in nodes.values())
    for event_type, timestamp, sensor, values in events:
        if event_type == "removal":
            readings = [row for row in readings if row[1] != sensor]
            continue
        if event_type == "uplink":
            readings += [(timestamp, sensor, metric, value) for metric, value in values.items()]
            newest = max(newest, timestamp)
        elif not runs_on_ticks:
            continue
        now = max(newest, timestamp)
        for key, cited in evaluate_flow(nodes, edges, readings, now).items():
            node = nodes[key]
            cause = (
                key,
                frozenset(
                    (repr(nodes[cited_key]), result[0]) for cited_key, result in cited.items()
                ),
            )
            newest_reading_at = max((result[2] for result in cited.values()), default=now)
            last_alert = last_alert_by_cause.get(cause)
            if not last_alert or (
                now - last_alert[0] >= node["dedupWindowSec"] and newest_reading_at > last_alert[1]
            ):
                last_alert_by_cause[cause] = now, newest_reading_at
                alerts.append(
                    (now, node["alertTitle"], sorted(result[:2] for result in cited.values()))
                )
    return alerts
