import unittest

from ordinal import ordinal


class OrdinalTest(unittest.TestCase):
    def test_first(self):
        assert ordinal(1) == "1st"

    def test_teens(self):
        assert ordinal(112) == "112th"

    def test_twenties(self):
        assert ordinal(23) == "23rd"
