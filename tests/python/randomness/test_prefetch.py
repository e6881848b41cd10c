import random
import time

import pytest
from draws import draw, seed_all

import samebits


def test_order_and_numbers_depend_on_neither_threads_nor_timing(only_with_samebits):
    def run(threads):
        def work(item):
            time.sleep(0.001 * (-item[0] % threads))
            return item, draw()

        seed_all(1)
        items = ((index, random.random()) for index in range(20))
        return [(result, draw()) for result in samebits.prefetch(work, items, threads=threads)]

    only_with_samebits(lambda: run(1) == run(2) == run(7))
    assert [item[0] for (item, _), _ in run(3)] == list(range(20))
    assert len({numbers for (_, numbers), _ in run(3)}) == 20


@pytest.mark.usefixtures("strict")
def test_it_reads_a_bounded_way_ahead():
    items = iter(range(10**9))
    results = samebits.prefetch(str, items, threads=3)
    assert next(results) == "0"
    time.sleep(0.05)
    assert next(items) == 7


@pytest.mark.usefixtures("strict")
@pytest.mark.parametrize("in_items", [False, True])
def test_an_exception_comes_where_its_result_would(in_items):
    items = (1 / x for x in (1, 2, 0, 3)) if in_items else (1, 2, 0, 3)
    results = samebits.prefetch(float if in_items else lambda x: 1 / x, items)
    assert [next(results), next(results)] == [1, 0.5]
    with pytest.raises(ZeroDivisionError):
        next(results)


def test_bad_arguments_are_refused_at_once():
    with pytest.raises(ValueError, match="threads must be a positive integer, not 0"):
        samebits.prefetch(str, [], threads=0)
    with pytest.raises(TypeError, match="not callable"):
        samebits.prefetch([], str)
    with pytest.raises(TypeError, match="not iterable"):
        samebits.prefetch(str, 3)
