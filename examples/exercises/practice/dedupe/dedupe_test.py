import unittest

from dedupe import dedupe


class DedupeTest(unittest.TestCase):
    def test_keeps_order(self):
        assert dedupe([3, 1, 3, 2, 1]) == [3, 1, 2]

    def test_no_repeats(self):
        assert dedupe(["a", "b"]) == ["a", "b"]

    def test_empty(self):
        assert dedupe([]) == []
