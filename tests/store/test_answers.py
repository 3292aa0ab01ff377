from pytest_rsibench.store.answers import Readable


def test_a_long_reply_keeps_its_start_and_its_end():
    reply = "Let me see" + "." * 1000 + "It is 128."
    assert Readable(longest=20)(reply) == "Let me see <1,000 more characters> It is 128."


def test_a_long_input_is_cut_as_earlier_releases_stored_it():
    assert Readable(longest=4, keeps_end=False)("abcdefg") == "abcd <3 more characters>"
