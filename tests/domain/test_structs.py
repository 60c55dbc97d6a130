import msgspec
import pytest

from domain.structs import use_direct_assignment


def test_an_assigned_field_is_encoded():
    @use_direct_assignment
    class Counter(msgspec.Struct, gc=False):
        count: int = 0

    counter = Counter()
    counter.count += 2

    assert msgspec.json.encode(counter) == b'{"count":2}'
    with pytest.raises(AttributeError):
        counter.unknown_field = 1


@pytest.mark.parametrize("options", [{}, {"gc": False, "frozen": True}])
def test_a_tracked_or_frozen_struct_is_rejected(options):
    with pytest.raises(TypeError, match="must have gc=False and frozen=False"):
        use_direct_assignment(msgspec.defstruct("Counter", ["count"], **options))
