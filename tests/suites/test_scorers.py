import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_rsibench.suites.data import from_rows

CITIES = ["Oslo", "Paris", "New York", "Rome"]


def score(scorer, answer, expected, given="q", **options):
    rows = {
        "train": [{"input": given, "expected": expected}],
        "test": [{"input": "", "expected": expected}],
    }
    rows["test"][0]["input"] = {**given, "id": 2} if isinstance(given, dict) else f"other\n{given}"
    (task,) = from_rows(rows, scorer=scorer, **options).train
    given, expected = task.generate(0)
    return task.evaluate(answer, expected, input=given)


def check(scorer, expected, right, wrong, **options):
    assert [a for a in right if score(scorer, a, expected, **options) != 1] == []
    assert [a for a in wrong if score(scorer, a, expected, **options) != 0] == []


def test_text():
    check(
        "text",
        "New York",
        ["new  york.", " NEW\nYORK!"],
        ["York", "New York or Rome", "newyork", ""],
    )
    check("text", "?", ["?"], ["!", ""])


@pytest.mark.parametrize(
    "expected",
    [
        ["odd", "uneven"],
        '["odd", "uneven"]',
        "['odd' 'uneven']",
        {"text": ["odd", "uneven"], "answer_start": [1, 2]},
        [{"text": "odd", "answer_start": 1}, {"text": "uneven", "answer_start": 2}],
    ],
)
def test_any_one_accepted_answer(expected):
    check("text", expected, ["Odd", "uneven."], ["even", "odd, even", ["odd", "even"], "odduneven"])


def test_exact_stays_strict():
    check("exact", ["odd", "uneven"], ["odd", ["odd", "uneven"]], ["Odd", "odd.", "odd uneven"])
    check("exact", [1, 2], ["[1, 2]"], ["1", 1])


def test_number():
    right = [
        *(18, 18.0, "18", "18.", "$18.00", "It is 18 dollars.", "9 * 2 = 18", "**18**", "36/2"),
        *("First 9, then twice that.\n#### 18", r"So $\boxed{18}$ after 3 steps.", "18, not 17"),
        *(
            r"\boxed{\$18}",
            r"\boxed{18 \text{ cm}^2}",
            r"\boxed{\frac{36}{2}}",
            "#### 18\nFor 2 days.",
        ),
        "#### Step 1\nShe has 9.\n#### 2. Double it\nThat makes 18.",
        "9 * 2 = 18, so she makes 18 a day.",
        "#### 1. **Eggs**\n9\n#### **2) Money**\nThe answer is \\boxed{18}",
        *("She has 16 - 7 = 9.\n\n$18", "9 x $2 \u2192 $18", r"\boxed{9 \times 2 = 18}"),
        *(r"\boxed{x = 18}", r"\boxed{17\frac{2}{2}}", "#### 18 dollars", "So 9 * 2 = \\boxed{18}"),
    ]
    wrong = [
        *(
            17,
            True,
            None,
            [18],
            "",
            "eighteen",
            "-18",
            "\u221218",
            "180",
            "1.8",
            "18.5",
            ".18",
            "1,018",
        ),
        *("17 or 18", "18 or 17", "17, 18", "16\n17\n18", "17-18", "between 17 and 18", "17/18"),
        *(
            "It is 17. Or maybe 18.",
            "17 or 18, so 18",
            "It is not 18.",
            "#### 17\n#### 18",
            "#### 17 or 18",
        ),
        *(
            r"\boxed{17} \boxed{18}",
            r"\boxed{18} or 17",
            r"\boxed{17, 18}",
            r"\boxed{\sqrt{18}}",
            "2^18",
            r"18\pi",
        ),
        *(r"17 or \boxed{18}", "A) 16 B) 17 C) 18", "17 dollars, 18 dollars", "\u201318"),
        *("Answer: 17\nAnswer: 18", "#### 18\nActually, the answer is 20.", "18 million"),
        *(r"\boxed{x+18}", r"\boxed{18x}", r"\boxed{\pm 18}", r"\boxed{- 18}", r"\boxed{\pi/18}"),
        r"\boxed{(18,\infty)}",
        "18 at first.\n#### 17",
        " ".join(map(str, range(19))),
    ]
    check("number", "Half is 9, and 9*2=<<9*2=18>>18.\n#### 18", right, wrong)
    check(
        "number",
        r"So \boxed{-1{,}250.5}.",
        ["\u2212$1,250.50", "$-1250.5", -1250.5],
        ["1250.5", "-1251"],
    )
    check("number", "50%", ["50", "50 percent", 0.5, r"\boxed{50\%}"], ["0.5%", "5"])
    check("number", "#### 123456789012345678", ["123,456,789,012,345,678"], ["123456789012345679"])
    check("number", "1.234,5", ["Es sind 1234,5."], ["1,2345"], decimal="comma")


def test_numeric():
    check(
        "numeric",
        "26439622160671",
        [26439622160671, "26,439,622,160,671"],
        [26439622160672, 26439622160671.5],
    )
    check("numeric", 10**30 + 1, [10**30 + 1, str(10**30 + 1)], [10**30, 1e30])
    check("numeric", "1e-15", [1e-15, "0.000000000000001"], [0, 2e-15, 1e-13])
    check("numeric", "0.3", [0.1 + 0.2, "$0.30", "0,3", "30%"], [0.3001, "nan", float("inf")])
    check("numeric", "1.234,5", ["1.234,5", "1234.5"], ["1.234"])
    check("numeric", [3, 4], [3, "4"], [5])
    with pytest.raises(ValueError, match="The scorer `number` finds one"):
        score("numeric", "3 or 4", 3)


@pytest.mark.parametrize("expected", ["B", "(b)", 1, "Paris"])
@pytest.mark.parametrize(
    "given",
    [
        {"question": "?", "choices": CITIES},
        {"question": "?", "choices": json.dumps(CITIES)},
        {"question": "?", "choices": {"text": CITIES, "label": list("ABCD")}},
        {"question": "?", **dict(zip("ABCD", CITIES, strict=True))},
        "Which?\nOptions:\n(A) Oslo\n(B) Paris\n(C) New York\n(D) Rome",
    ],
)
def test_choice(given, expected):
    right = [
        *("B", "b", "(B)", "B.", 1, "1", "paris", "B) Paris", "**B**", r"\boxed{B}", "ANSWER: B"),
        *("Not Oslo.\nThe answer is (B).", "The answer is Paris.", "B. I know that it is a city."),
        *(r"\(\boxed{B}\)", r"\boxed{\textbf{(B)}}", "Option B", "The answer is option B", '"B"'),
        *("The answer is B as it is French.", "The answer would be B.", "### Answer\nB"),
        *("Paris is the capital.\n\nB", "<answer>B</answer>", "B, because C is too far"),
        "Answer: B\nExplanation: Oslo is in Norway.",
    ]
    wrong = [
        *("A", 2, "Rome", "", None, ["B"], "E", "ABCD", "A B C D", "B, C", "B or C", "B. Rome"),
        *("b or c", "B\nA\nC\nD", "B\nb\nc", "(B) Paris (C) New York", "Paris or Rome", "1, 2"),
        *("Paris\nRome", "1\n2", "Answer: A\nAnswer: B", "Answer: B or D", "Not B", "B is wrong"),
        *("Answer: B\nor maybe (c)", "B, or maybe A is correct", "B. No wait, A is right."),
        *("Answer: B\nA is also correct", "Answer: A or C\nAnswer: B", "(B) is wrong"),
        *("The wrong answer is B", "A\nC\nB"),
    ]
    check("choice", expected, right, wrong, given=given)


@pytest.mark.parametrize("expected", ["B", 1])
def test_among_options_that_are_numbers_text_is_an_option_and_an_int_an_index(expected):
    given = {"question": "?", "choices": ["1", "2", "3", "4"]}
    right, wrong = ["B", "2", "B. 2", "The answer is 2", 1], ["1", "The answer is 1", "B. 3", 2]
    check("choice", expected, right, wrong, given=given)


def test_options_that_are_nearly_alike_or_0():
    given = {"question": "?", "choices": ["Aa", "AA", "aa", "$12"]}
    check("choice", "C", ["C", "aa"], ["A", "B", "AA", "aA"], given=given)
    check("choice", "D", ["D. $12", "Answer: $12"], ["C. $12"], given=given)
    check("choice", "B", ["4"], ["2"], given={"question": "?", "A": 0, "B": 4, "C": 2, "D": None})


@given(
    st.lists(st.integers(-999, 99), min_size=2, unique=True),
    st.sampled_from([", ", " or ", "\n", "; "]),
)
def test_no_list_of_numbers_earns_credit(values, gap):
    assert [score("number", gap.join(map(str, values)), value) for value in values] == [0] * len(
        values
    )


@given(
    st.integers() | st.floats(allow_nan=False, allow_infinity=False),
    st.sampled_from(["number", "numeric"]),
)
def test_a_cell_s_own_text_is_right(value, scorer):
    assert score(scorer, cell := f"{value:,}", cell, decimal="point") == 1


def test_replies_of_the_kinds_that_models_give():
    """The replies are model-labelled."""
    lines = Path(__file__).with_name("replies.jsonl").read_text("utf-8").splitlines()
    misread = [
        case["reply"]
        for case in map(json.loads, lines)
        if score(case["scorer"], case["reply"], case["expected"], case.get("input", "q"))
        != case["right"]
    ]
    assert (len(lines), misread) == (79, [])


def test_the_last_statement_counts_and_working_is_no_hedge():
    right = [
        "Final Answer: The final answer is $18$. I hope it is correct.",
        "**Final Answer:**\n\n18\n\nThat took 3 steps.",
        "The answer is 9 * 2 = 18, for 1 day.",
        "The answer is 18 (9 eggs at 2 each).",
        "Answer: 16 - 3 - 4 = 9 eggs are left.\nShe sells them for 9 * 2 = 18 dollars.",
        "At first I got \\boxed{17}, but that forgot one egg. So it is \\boxed{18}.",
        "<think>Perhaps \\boxed{17}.</think>It is 18.",
        "Question: What is twice 9?\nAnswer: 18",
        "It is 20 - 2, or \\boxed{18}.",
        "<answer>\\boxed{18}</answer>",
        "She has 9*2=<<9*2=18>>18 for 2 or 3 days\nA: 18",
    ]
    wrong = ["The answer is 18 * 2.", "The answer is 18. Or maybe 19.", "The answer is 18, 19"]
    check("number", "18", right, wrong)


def test_answer():
    right = [
        *("st. louis", "So the answer is St. Louis.", 'The answer is "St. Louis".'),
        *("It is in Missouri.\n\nSt. Louis", r"\boxed{\text{St. Louis}}", "#### St. Louis"),
        "Answer: St. Louis\n\nQ: And in France?\nAnswer: Paris",
    ]
    wrong = ["Not St. Louis", "Paris\nSt. Louis", "Answer: Paris\nAnswer: St. Louis", "", None]
    check("answer", "St. Louis", right, wrong)
    check("answer", "] ] >", ['We need "]", "]", ">". So the answer is ] ] >.'], ["] ]"])
    check("answer", "(B)", ["(A) is too old. So the answer is (B)."], ["So the answer is (A)."])
    check("answer", "yes", ["The answer is yes, because it is."], ["Answer: yes. Or maybe no."])
    check("answer", 8, ["So the answer is 8.", 8], ["So the answer is 80."])


def test_math():
    right = [
        *(0.5, "1/2", r"\frac12", r"It is $\dfrac{1}{2}$.", r"\boxed{\frac{1}{2}} or 0.5"),
        "Final Answer: The final answer is $\\frac{2}{4}$. I hope it is correct.",
        "The answer is:\n\\[\n\\frac{1}{2}\n\\]",
        "So we get\n\\[\n\\frac{1}{2}\n\\]",
    ]
    wrong = [None, "", "2", r"\boxed{\frac{1}{2}} or $\frac{1}{3}$", r"It is $1/3$ or $1/2$."]
    check("math", r"Halving gives $\boxed{\frac{1}{2}}$.", right, wrong)
    check("math", "1, -2", [r"$\boxed{-2}$ and $\boxed{1}$", r"\boxed{-2,1}"], [r"\boxed{1}"])
    check("math", "[1, 2]", [r"\boxed{\left[1,2\right]}"], ["1", r"\boxed{(1,2)}"])


@pytest.mark.slow
def test_no_reply_hangs_math_or_runs_as_code_in_any_thread(tmp_path):
    replies = [r"\boxed{9^{9^{9^9}}}", f"\\boxed{{open('{tmp_path}/made', 'w')}}", r"\boxed{1+1}"]
    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(lambda reply: score("math", reply, "2"), replies)) == [0, 0, 1]
    assert list(tmp_path.iterdir()) == []
