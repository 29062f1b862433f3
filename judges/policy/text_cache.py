"""The one cache of all that policies read from messages and results."""

from veto_core.reading_cache import ReadingCache

READINGS = ReadingCache(256 * 2**20)
cached_by_text = READINGS.cached
