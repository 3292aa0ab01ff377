import unittest

from duration import duration


class DurationTest(unittest.TestCase):
    def test_zero(self):
        assert duration(0) == "0:00:00"

    def test_every_part(self):
        assert duration(3723) == "1:02:03"

    def test_over_a_day(self):
        assert duration(90000) == "25:00:00"
