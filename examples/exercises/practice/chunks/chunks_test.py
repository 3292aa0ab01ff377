import unittest

from chunks import chunks


class ChunksTest(unittest.TestCase):
    def test_even(self):
        assert chunks([1, 2, 3, 4], 2) == [[1, 2], [3, 4]]

    def test_remainder(self):
        assert chunks([1, 2, 3], 2) == [[1, 2], [3]]

    def test_empty(self):
        assert chunks([], 3) == []

    def test_refuses(self):
        with self.assertRaises(ValueError):  # noqa: PT027
            chunks([1], -1)
