import unittest

from clamp import clamp


class ClampTest(unittest.TestCase):
    def test_inside(self):
        assert clamp(5, 0, 9) == 5

    def test_below(self):
        assert clamp(-2, 0, 9) == 0

    def test_above(self):
        assert clamp(12, 0, 9) == 9

    def test_refuses(self):
        with self.assertRaises(ValueError):  # noqa: PT027
            clamp(1, 9, 0)
