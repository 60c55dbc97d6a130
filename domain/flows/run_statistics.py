"""Totals of a flow's runs, which cost much less than a trace of each run."""

from collections.abc import Mapping

from domain.flows.compiler import CompiledFlow
from domain.flows.nodes import ConditionResult


class FlowRunStatistics:
    """The runs of `flow` in all its rooms."""

    __slots__ = ("no_data_reasons", "run_count")

    def __init__(self, flow: CompiledFlow) -> None:
        self.run_count = 0
        self.no_data_reasons = {step.node_id: "never reached" for step in flow.steps if step.metric}
        """The latest reason for each condition that has never had data, keyed by node id."""

    def add_results(self, flow: CompiledFlow, results: Mapping[int, ConditionResult | str]) -> None:
        """Update `no_data_reasons` with the `results` of one run, keyed by `FlowStep.true_bit`."""
        for step in flow.steps:
            if step.node_id in self.no_data_reasons and (result := results.get(step.true_bit)):
                if isinstance(result, str):
                    self.no_data_reasons[step.node_id] = str(result)
                else:
                    del self.no_data_reasons[step.node_id]
