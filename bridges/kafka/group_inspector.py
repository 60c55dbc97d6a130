"""Read the assignments and offsets of many consumer groups repeatedly, with few requests."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from aiokafka import TopicPartition
from aiokafka.admin import AIOKafkaAdminClient
from aiokafka.coordinator.protocol import ConsumerProtocolMemberAssignment
from aiokafka.errors import (
    GroupIdNotFound,
    KafkaConnectionError,
    NodeNotReadyError,
    NotCoordinatorError,
    for_code,
)

from bridges.kafka.aiokafka_adapter import send_admin_request
from bridges.kafka.protocol import GroupMembersRequest


class GroupInspector:
    """Caches coordinators and offsets. Discard it after any error."""

    def __init__(self, admin: AIOKafkaAdminClient) -> None:
        self._admin = admin
        self._coordinator_ids: dict[str, int] = {}
        self._member_ids: dict[str, set[str]] = {}
        self._commits: dict[str, dict[TopicPartition, int]] = {}

    async def list_group_ids(self, prefix: str) -> set[str]:
        groups = await self._admin.list_consumer_groups()
        return {group_id for group_id, *_ in groups if group_id.startswith(prefix)}

    async def fetch_assignments(self, group_ids: set[str]) -> dict[str, set[TopicPartition]]:
        """Return the partitions that are assigned to the members of each of `group_ids`."""
        try:
            return await self._describe_groups(group_ids)
        except (NotCoordinatorError, KafkaConnectionError, NodeNotReadyError):
            self._coordinator_ids.clear()  # a coordinator has moved
            return await self._describe_groups(group_ids)

    async def fetch_commits(
        self, group_id: str, end_offsets: Mapping[TopicPartition, int]
    ) -> dict[TopicPartition, int]:
        """Return the committed offset, or 0, of each partition in `end_offsets`.

        Call `fetch_assignments` first. No request is sent if the same members had already
        committed `end_offsets`.
        """
        if self._commits.get(group_id) != end_offsets:
            commits = await self._admin.list_consumer_group_offsets(
                group_id, self._coordinator_ids[group_id]
            )
            self._commits[group_id] = {
                key: commits[key].offset if key in commits else 0 for key in end_offsets
            }
        return self._commits[group_id]

    async def _describe_groups(self, group_ids: Iterable[str]) -> dict[str, set[TopicPartition]]:
        groups_by_coordinator = defaultdict(list)
        for group_id in group_ids:
            if group_id not in self._coordinator_ids:
                self._coordinator_ids[group_id] = await self._admin.find_coordinator(group_id)
            groups_by_coordinator[self._coordinator_ids[group_id]].append(group_id)
        assignments = {}
        for node_id, node_group_ids in groups_by_coordinator.items():
            request = GroupMembersRequest(node_group_ids)
            response = await send_admin_request(self._admin, request, node_id)
            for error_code, group_id, *_, members in response.groups:
                if error_code and for_code(error_code) is not GroupIdNotFound:
                    raise for_code(error_code)(f"cannot describe the group {group_id}")
                member_ids = {member_id for member_id, *_ in members}
                # The offsets of a group without members can be reset or deleted.
                if not member_ids or member_ids != self._member_ids.get(group_id):
                    self._commits.pop(group_id, None)
                self._member_ids[group_id] = member_ids
                assignments[group_id] = {
                    partition
                    for *_, encoded in members
                    if encoded
                    for partition in ConsumerProtocolMemberAssignment.decode(encoded).partitions()
                }
        return assignments
