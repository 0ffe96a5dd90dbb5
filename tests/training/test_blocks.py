import pytest

from jaxkg.background import prefetched
from jaxkg.training.loop import spans


def test_spans_end_with_each_epoch():
    found = [(span.start, span.stop) for span in spans(3, 22, length=4, epoch=10)]
    assert found == [(3, 7), (7, 10), (10, 14), (14, 18), (18, 20), (20, 22)]


@pytest.mark.parametrize("count", [0, 1, 5])
def test_prefetched_is_map(count):
    assert list(prefetched(str, range(count))) == list(map(str, range(count)))


def test_prefetched_works_one_ahead_and_raises_in_order():
    started = []
    results = prefetched(lambda n: started.append(n) or 6 // n, [3, 2, 0, 1])
    assert next(results) == 2 and 0 not in started
    assert next(results) == 3
    with pytest.raises(ZeroDivisionError):
        next(results)
