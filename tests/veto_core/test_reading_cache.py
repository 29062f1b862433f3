import gc
import tracemalloc
from collections import Counter

from veto_core.reading_cache import ReadingCache


def counting(cache):
    reads = Counter()

    @cache.cached
    def shout(text):
        reads[text[0]] += 1
        return text.upper()

    return shout, reads


def test_the_text_that_was_used_longest_ago_gives_way():
    shout, reads = counting(cache := ReadingCache(65_000))
    for letter in "abcadabc":
        assert shout(letter * 10_000) == letter.upper() * 10_000
        assert cache.size <= 65_000
    assert reads == {"a": 1, "b": 2, "c": 2, "d": 1}


def test_a_text_that_does_not_fit_is_read_and_displaces_nothing():
    shout, reads = counting(ReadingCache(30_000))
    for text in ("a" * 10_000, "b" * 20_000) * 2:
        assert shout(text) == text.upper()
    assert reads == {"a": 1, "b": 2}


def test_single_values_displace_no_text():
    shout, reads = counting(ReadingCache(30_000))
    for text in ("a" * 10_000, *map(str, range(10_000)), "a" * 10_000):
        shout(text)
    assert reads["a"] == 1


def test_its_size_is_the_memory_that_it_takes():
    cache = ReadingCache(2_000_000)
    readers = [cache.cached(read) for read in (str.upper, str.encode, lambda text: text)]
    tracemalloc.start()
    for number in range(300):
        for read in readers:
            read(f"{number:10000}")  # A copy of its own, as each request has.
    gc.collect()
    taken, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert 1_900_000 < cache.size <= 2_000_000
    assert 0.95 < taken / cache.size < 1.05
