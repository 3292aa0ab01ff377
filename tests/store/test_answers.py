from pytest_rsibench.store.answers import Readable


def test_a_long_reply_keeps_its_start_and_its_end():
    reply = "Let me see" + "." * 1000 + "It is 128."
    assert Readable(longest=20)(reply) == "Let me see <1,000 more characters> It is 128."
