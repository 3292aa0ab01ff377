import pytest

from pytest_rsibench.adapters._terminal import shown_text


@pytest.mark.parametrize(
    ("output", "shown"),
    [
        ("\x1b[1;32m18\x1b(B\x1b[0m\r\n", "18\n"),
        ("It is 12\x1b[2D\x1b[K\n128.", "It is \n128."),
        ("\x1b[?25lworking 99%\x1b[?25h\x1b[2K\x1b[1G18", "18"),
        ("step 1\nstep 2\n\x1b[2A\x1b[J18", "18"),
        ("\x1b]0;job 7\x0718", "18"),
        ("17\x08\x1b[K8\x1b", "18"),
        ("a\rb\tc\r\n", "a\rb\tc\r\n"),
    ],
)
def test_the_answer_is_what_a_terminal_shows(output, shown):
    assert shown_text(output) == shown
