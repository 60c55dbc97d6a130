from uuid import UUID, uuid5

from domain.ids import derive_id

NAMESPACE = UUID("8d6f4f0e-5b1c-4c57-9a55-73697465776b")


def test_an_id_is_the_version_5_uuid_of_its_parts():
    for index in range(100):
        parts = ("온도", index, index / 7, None)
        assert derive_id(*parts) == str(uuid5(NAMESPACE, repr(parts)))
