import pytest
from hypothesis import given
from hypothesis import strategies as st

from searchenv import Record, Task
from searchenv.rewards.answers import answer_match, answer_overlap, exact_match

SAME = [
    ("A", "a"),
    ("The The", "the the"),
    ("the River Senna", "River Senna."),
    ("Jose\u0301", "Jos\u00e9"),
    ("ＩＢＭ　３６０", "IBM 360"),
    ("Straße", "STRASSE"),
    ("İstanbul", "istanbul"),
    ("co\u00adoperate\u200b", "cooperate"),
    ("O\u2019Brien", "O'Brien"),
    ("O´Brien", "OBrien"),
    ("“Hey Jude”", '"Hey Jude"'),
    ("«Paris»", "*Paris*"),
    ("北京", "「北京」。"),
    ("1914\u20131918", "1914-1918"),
    ("1914 \u2014 1918", "1914-1918"),
    ("1914 -1918", "1914-1918"),
    ("Jean\u2011Paul", "Jean Paul"),
    ("\u221240", "-40"),
    ("COVID-19", "covid 19"),
    ("3,000", "3000"),
    ("1 234 567.5", "1,234,567.5"),
    ("1\u202f000", "1'000"),
    ("12,34,567", "1234567"),
    ("3.14", "(3.14)."),
    ("$5", "$ 5"),
    ("50%", "50 %"),
    ("100 °C", "100℃"),
    ("5km", "5 km"),
    ("U.S.A.", "USA"),
    ("J. R. R. Tolkien", "J.R.R. Tolkien"),
    ("May 5, 1990", "May 5,1990"),
    ("AT&T", "AT and T"),
    ("F♯", "F#"),
    ("10²", "10^2"),
    ("1½", "1 1/2"),
    ("?", " ? "),
    ("a lighthouse", "The lighthouse"),
    ("Ph.D.", "PhD"),
    ("F-16", "F16"),
    ("Spider-Man", "Spiderman"),
    ("George H. W. Bush", "George H W Bush"),
    ('"**Paris**"', "Paris"),
]
DIFFERENT = [
    ("A", "."),
    ("A", "the"),
    ("The The", "?"),
    ("?", "!"),
    ("3.5", "35"),
    ("3,5", "35"),
    ("1.000", "1000"),
    ("0,125", "125"),
    (".5", "5"),
    ("-40", "40"),
    ("+40", "-40"),
    ("-$5", "$5"),
    ("1-2", "12"),
    ("1/2", "12"),
    ("3:15", "315"),
    ("10²", "102"),
    ("C#", "C++"),
    ("C", "C++"),
    ("A-", "A+"),
    ("B-", "B"),
    ("$5", "£5"),
    ("50%", "50"),
    ("<5", ">5"),
    ("काम", "कम"),
]


def record(answer, accepted):
    return Record(Task("t", "q", answers=[accepted]), 1, 1, answer=answer)


@pytest.mark.parametrize(("one", "other"), SAME)
def test_another_spelling_is_the_same_answer(one, other):
    for each in (record(one, other), record(other, one)):
        assert (answer_match(each), answer_overlap(each)) == (1, 1)


@pytest.mark.parametrize(("one", "other"), DIFFERENT)
def test_another_sign_point_or_symbol_earns_nothing(one, other):
    for each in (record(one, other), record(other, one)):
        assert (answer_match(each), answer_overlap(each)) == (0, 0)


@pytest.mark.parametrize(
    ("given", "accepted", "overlap"),
    [
        ("Vitamin", "Vitamin A", 2 / 3),
        ("10", "A-10", 2 / 3),
        ("hepatitis virus", "Hepatitis A virus", 0.8),
        ("O blood", "O- blood", 0.5),
        ("v1-2", "v1.2", 0.4),
        ("北京市", "北京", 0.8),
        ("-10 to 5", "-10 to -5", 2 / 3),
        ("yes or no", "yes", 0),
    ],
)
def test_a_part_earns_a_part(given, accepted, overlap):
    each = record(given, accepted)
    assert (answer_match(each), answer_overlap(each)) == (0, pytest.approx(overlap))


@given(st.text(min_size=1).filter(str.strip))
def test_any_text_matches_itself(text):
    assert answer_match(record(text, text)) == exact_match(record(text, text)) == 1


@pytest.mark.parametrize(
    ("given", "accepted", "match"), [("35", "3.5", 1), ("a", "A", 1), (".", "A", 0), ("?", "The The", 0)]
)
def test_exact_match_is_the_published_one_but_for_answers_of_nothing(given, accepted, match):
    assert exact_match(record(given, accepted)) == match
