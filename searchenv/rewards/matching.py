"""When two texts are one answer: however it is spelled, and never across a sign, a point or a symbol."""

import unicodedata
from collections import Counter

import regex

_ARTICLES = ("an", "the")
_VERDICTS = (["yes"], ["no"], ["noanswer"])

_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_LETTER = rf"[[\p{{L}}\p{{M}}]--[{_UNSPACED}]]"
_RAISED = r"[\p{Decomposition_Type=Super}&&[\p{N}\p{Sm}]]"

# Before NFKC, which would run 10² into 102 and 1½ into 11/2, and spell ™ and º as letters.
_UNFOLDED = [
    (rf"(?<=\d)(?={_RAISED})", "^"),
    (r"(?<=\d)(?=\p{Decomposition_Type=Fraction})", " "),
    (r"[\p{Cf}\p{Variation_Selector}™®©]", ""),
    (r"(?<=\d ?)º(?= ?[CF]\b)", "°"),
    ("´", "'"),
]
_FOLDED = [
    (r"[\p{Pd}−]", "-"),
    ("[‘’ʼʻ`′]", "'"),
    ("⁄", "/"),
    ("♯", "#"),
    ("&", " and "),
    (rf"(?<={_LETTER})'(?={_LETTER})", ""),  # O'Brien
    (rf"(?<=\b{_LETTER})\. ?(?={_LETTER}\b)", ""),  # U.S.A.
    (r"(?<![\w*])\*+([^*]+)\*+", r"\1"),  # Markdown's emphasis
    (r"^\W*a (?=\w)", ""),  # elsewhere it may be a letter: Vitamin A
    ("(?<=i)\u0307", ""),  # what folding leaves of İ
]
# Groups of three, or India's of two. A point is always a point, so 1.000 is not a thousand.
_GROUPED = regex.compile(
    r"(?<![\d.,])[1-9](?:\d{0,2}(?P<by>[,' ])\d{3}(?:(?P=by)\d{3})*|\d?(?:,\d\d)+,\d{3})(?!,?\d)"
)
_SYMBOL = r"[\p{S}\#%‰*]"
_WORD = regex.compile(
    rf"""
    (?:(?<![\w%°-]|[\d%°]\ )-(?=[\p{{Sc}}.\d]))?  # a minus, unless it joins two things
    (?:{_SYMBOL}++\ ?)?  # symbols belong to their word, so that C# shares none with C++
    (?: (?:(?<![\w.])\.)?\d+(?:[./:^]\d+|\^-\d+|,\d{{1,3}}(?!\d))*
      | [{_UNSPACED}]\p{{M}}*
      | \b[a-z]{{1,3}}-(?=\s|\W*$)  # a grade or a blood group
      | {_LETTER}++
    )
    (?:{_SYMBOL}++|\ {_SYMBOL}++(?!\ ?\d))?
    | {_SYMBOL}+
    """,
    regex.V1 | regex.X,
)
_GAP = regex.compile(r"(?<!\d) | (?![\d.])")


def words(text: str) -> list[str]:
    """What an answer is compared by. One that has only articles or punctuation keeps them."""
    given = text
    for pattern, replacement in _UNFOLDED:
        text = regex.sub(pattern, replacement, text, flags=regex.V1)
    text = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())
    for pattern, replacement in _FOLDED:
        text = regex.sub(pattern, replacement, text, flags=regex.V1)
    text = _GROUPED.sub(lambda number: regex.sub(r"\D", "", number[0]), text)
    found = [word.replace(" ", "") for word in _WORD.findall(text)]
    kept = [word for word in found[:-1] if word not in _ARTICLES] + found[-1:]
    return kept or given.split()


def are_same(given: list[str], accepted: list[str]) -> bool:
    """Spider-Man is Spiderman, but 1-2 is not 12."""
    return bool(given) and _GAP.sub("", " ".join(given)) == _GAP.sub("", " ".join(accepted))


def overlap(given: list[str], accepted: list[str]) -> float:
    """F1 in words. A yes or a no is all or nothing, so that saying both earns nothing."""
    if given != accepted and (given in _VERDICTS or accepted in _VERDICTS):
        return 0.0
    shared = (Counter(given) & Counter(accepted)).total()
    return 2 * shared / (len(given) + len(accepted)) if shared else 0.0
