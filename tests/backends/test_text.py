"""What people type finds what was written, with the exact form first, and the snippet shows it."""

import json
import unicodedata

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from searchenv.backends.local.backend import LocalBackend
from searchenv.backends.local.batches import Batcher
from searchenv.backends.text import analysis_of, forms, v2
from searchenv.backends.text.languages import LANGUAGES
from searchenv.core.errors import CorpusError
from searchenv.tools.snippets.finder import finder_for
from tests.backends.folders import found, scored, write_corpus

FILLER = "Then came more routine matters. " * 40

# Written, typed, and the corpus's language.
ACCENTS = [
    ("université", "universite", "french"),
    ("universite", "université", "french"),
    ("informação", "informacao", "portuguese"),
    ("Café", "cafe", "german"),
    ("Straße", "strasse", "german"),
    ("canción", "cancion", "spanish"),
    ("ёлка", "елка", "russian"),
    ("доро́га", "дорога", "russian"),
    ("Αθήνα", "ΑΘΗΝΑ", "greek"),
    ("مُحَمَّد", "محمد", "arabic"),
    ("שָׁלוֹם", "שלום", "none"),
    ("Nguyễn", "nguyen", "english"),
    ("Nguye\u0302\u0303n", "Nguyễn", "english"),
    ("Ọ̀yọ́", "oyo", "english"),
    ("Łódź", "lodz", "english"),
    ("Bogota", "Bogotá", "english"),
    ("Shef\ufb01eld", "Sheffield", "english"),
]
OTHER_FORMS = [
    ("44,000", "44000"),
    ("44000", "44,000"),
    ("1.234.567", "1,234,567"),
    ("44\u202f000", "44000"),
    ("3.11.2", "3.11"),
    ("2024-03-05", "2024/03/05"),
    ("fetchInvoiceTotal(id)", "invoice total"),
    ("HTTPServer", "server"),
    ("fetch_invoice_total", "invoice"),
    ("sha256", "SHA-256"),
    ("e-mail", "email"),
    ("Node.js", "nodejs"),
    ("我的猫很可爱。", "猫叫什么名字"),
    ("책을 빌리려면", "책은 어디에"),
]
RIVALS = [
    ["3.11.2", "2.11.3", "3.2.11", "3.11"],
    ["1,234.50", "1.234", "234.50"],
    ["C++", "C#", "C"],
    [".NET", "net"],
    ["__init__", "init"],
    ["AT&T", "ATT"],
    ["CD4+", "CD4"],
    ["getUser", "get_user", "userGet"],
    ["A", "D", "K"],
    ["IT", "HR", "WHO"],
    ["काम", "कम", "कीमा"],  # vowel signs spell other words
    ["東京", "京都", "東"],
]


@pytest.mark.parametrize(
    ("written", "typed", "language"), ACCENTS + [(*pair, "english") for pair in OTHER_FORMS]
)
def test_another_spelling_is_found_and_shown(tmp_path, written, typed, language):
    text = f"{FILLER}{written} {FILLER}"
    backend = LocalBackend(write_corpus(tmp_path / "c", {"it": text, "other": FILLER}, language=language))
    assert found(backend, typed) == ["it"]
    ((start, end),) = finder_for(analysis_of(language)).windows([text], typed, 20)
    assert written in text[start:end]


@pytest.mark.parametrize("rivals", RIVALS, ids=lambda rivals: rivals[0])
def test_the_exact_form_ranks_first(tmp_path, rivals):
    backend = LocalBackend(
        write_corpus(tmp_path / "c", {each: f"Widget {each} is a thing." for each in rivals})
    )
    for each in rivals:
        (first, best), (_, second), *_ = scored(backend, f"widget {each} thing")
        assert first == each and best > second


@pytest.mark.parametrize("query", ["cats AND dogs", "A cat", "WHERE IS THE CAT", "Look. A cat"])
def test_capitals_that_are_not_names_are_still_stop_words(query):
    analysis = analysis_of("english")
    assert analysis.query_terms(query) == analysis.query_terms(query.lower())


@pytest.mark.parametrize("language", LANGUAGES)
@pytest.mark.parametrize("word", ["párkány", "доро́гами", "दिल्ली", "வணக்கம்", "مُحَمَّد", "q\u0323\u0307x"])
def test_a_mark_never_splits_a_word_and_its_composition_is_no_matter(language, word):
    analysis = analysis_of(language)
    terms = analysis.index_terms(word)
    assert terms == analysis.index_terms(unicodedata.normalize("NFD", word))
    assert terms and all(term[0] == forms.fold(word)[0] for term in terms)


PIECES = [
    *"aAbZ19 .,-_+#'(\"?\n\t",
    "The",
    "running",
    "IT",
    "é",
    "\u0301",
    "İ",
    "東京",
    "\u00a0",
    "000",
    "\x1c",
]
TEXTS = st.lists(st.sampled_from(PIECES) | st.characters(codec="utf-8"), max_size=12).map("".join)


@settings(max_examples=300)
@given(
    st.lists(TEXTS, min_size=1, max_size=4), st.sampled_from([1, 2]), st.sampled_from(["english", "turkish"])
)
def test_a_batch_has_the_terms_of_each_text_alone(texts, version, language):
    index_terms = analysis_of(language, version).index_terms
    batch, expected = (
        Batcher(index_terms).batch(pa.array(texts, pa.large_string())),
        [*map(index_terms, texts)],
    )
    assert [text.split() for text in batch.texts] == expected
    assert [batch.terms[at] for at in batch.occurrences] == [term for terms in expected for term in terms]
    assert batch.lengths.tolist() == [*map(len, expected)]


@pytest.mark.parametrize("language", ["english", "german", "turkish", "none"])
def test_the_short_cut_for_plain_words_follows_the_rules(monkeypatch, language):
    words = [
        "The",
        "it",
        "(running),",
        '"Its"',
        "Idea.",
        "'tis",
        "[of]?!",
        "x" * 41,
        "Strasse;",
        "cities",
        "--`Ab'-",
        "WHO?",
        "(NASA)",
        "A.",
        "s",
        "-1998,",
    ]

    def analysed():
        analysis = v2.SecondAnalysis(language)
        return [
            (analysis.index_terms(word), analysis.query_terms(f"x {word} y"), analysis.needles(word))
            for word in words
        ]

    quickly = analysed()
    assert all(map(forms.plain_word, words))
    monkeypatch.setattr(forms, "_PLAIN_WORD", lambda word: None)
    monkeypatch.setattr(forms, "_IS_ONE_PART", lambda word: None)
    assert analysed() == quickly


def test_a_corpus_with_a_later_analysis_is_refused(tmp_path):
    path = write_corpus(tmp_path / "c", {"1": "word"}) / "manifest.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"analysis": 99}))
    with pytest.raises(CorpusError, match="upgrade searchenv"):
        LocalBackend(tmp_path / "c")
