import unittest

from initials import initials


class InitialsTest(unittest.TestCase):
    def test_two_words(self):
        assert initials("ada lovelace") == "A.L."

    def test_extra_spaces(self):
        assert initials("  grace   hopper ") == "G.H."

    def test_empty(self):
        assert initials("") == ""
