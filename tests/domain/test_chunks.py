from domain.chunks import CHUNK_SIZE, read_ahead


def test_read_ahead_consumes_one_chunk_at_a_time_and_keeps_the_order():
    item_count = 2 * CHUNK_SIZE + 1
    source = iter(range(item_count))
    items = read_ahead(source)

    assert next(items) == 0
    assert source.__length_hint__() == item_count - CHUNK_SIZE
    assert list(items) == list(range(1, item_count))
