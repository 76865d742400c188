"""The episodes and records that a release is pinned on. Only `pin.py` reads this: tests replay stored ids."""

import random
from dataclasses import dataclass, field

LENS = {
    "id": "lens",
    "question": "Which river flows through the town where the lens of Gannet Rock Lighthouse was made?",
    "gold": ["lighthouse", {"any": ["glassworks"], "grade": 2}, ["tallow-bridge", "senna"]],
    "answers": ["River Senna", "Senna"],
    "metadata": {"answer_documents": ["tallow-bridge"], "hops": 3},
}
SEED = {"id": "seed-vantry", "question": "Vantry Optical Company", "metadata": {"seed": "vantry"}}
VALUE = {"id": "lens@1", "question": "It searched once.", "metadata": {"target": 0.625, "bounds": [0, 2]}}
DISGUISED = {"disguise_entities": "titles", "disguise_tools": True, "alias_style": "letters"}


@dataclass
class Case:
    """A turn is a list of `(tool, arguments)`, or raw text. `@id` stands for that document's alias."""

    env: str
    turns: list
    settings: dict = field(default_factory=dict)
    task: dict = field(default_factory=lambda: LENS)


class CutOff(str):
    """Text that is sampled with no stop id."""


def search(query, limit=2, **filters):
    return "search", {"query": query, "limit": limit, **filters}


def report(*ids):
    return [("report_helpful_ids", {"ids": list(ids)})]


def answer(text, *ids):
    return [("submit_answer", {"answer": text, "citations": list(ids)})]


def propose(question, *quotes):
    return [("submit_question", {"question": question, "ids": ["@vantry", "@coldharbour"], "quotes": quotes})]


HOPS = [
    [search("Gannet Rock lens")],
    [search("Orrin Glassworks"), ("read", {"id": "@lighthouse"})],
    [("read", {"id": "@glassworks#200:420"}), search("Tallow Bridge river", 1)],
]
CHAIN = ("@glassworks", "@lighthouse", "@tallow-bridge")
MISTAKES = [
    CutOff('Let me see. <tool_call>\n{"name": "search", "argu'),
    "I would rather talk.",
    '<tool_call>\n{"name": "search", "arguments": {"query": }\n</tool_call>\n'
    '<tool_call>\n{"name": "browse", "arguments": {}}\n</tool_call>\n'
    "<tool_call>\n[1]\n</tool_call>\n<tool_call>",
    [search("lens", 0), ("read", {"id": "999"}), search("Gannet Rock lens"), search("one too many")],
    [("read", {"id": "@lighthouse#9:2"}), *report("@lighthouse"), search(" ")],
]
PRUNING = [
    [search("moorland summit", 1), search("lighthouse lens", 4)],
    [("prune", {"ids": ["@north-light", "@fresnel", "@fell"]}), search("Orrin Glassworks")],
    [("prune", {"ids": ["nothing"]}), search("Tallow Bridge river")],
    [("prune", {"ids": ["@lighthouse", "@glassworks", "@notice"]}), search("Tallow Bridge river")],
]
EMPTYING = [("prune", {"ids": ["@fresnel", "@notice", "@saltmere"]})]
TWO_PAGES = [[search("Vantry Optical"), search("Coldharbour town")]]
QUOTES = ("made lenses and telescopes in Coldharbour", "industrial town on the River Lode")
FILTERS = {"filters": {"date": "date", "pages": "number", "kind": "category"}, "show_metadata": ["kind"]}

CASES = {
    "search": Case("Search", [*HOPS, report(*CHAIN)]),
    "search, padded": Case("Search", [HOPS[0], report("@notice", "@lighthouse", "123456")]),
    "search, mistakes": Case("Search", [*MISTAKES, report("@lighthouse", "7")], {"max_calls": 3}),
    "search, disguised": Case("Search", [*HOPS, "Hm.", report(*CHAIN)], DISGUISED),
    "search, own tools template": Case("Search", [*HOPS, report(*CHAIN)], {"tokenizer": "tools-tokenizer"}),
    "search, xml": Case("Search", [HOPS[0], report("@lighthouse")], {"call_format": "xml", "aliases": False}),
    "search, llama": Case("Search", [HOPS[0], report("@lighthouse")], {"call_format": "llama"}),
    "search, out of turns": Case("Search", [HOPS[0], HOPS[1]], {"max_turns": 2}),
    "search, out of tokens": Case("Search", [[search("river town lens", 15)], HOPS[0]], {"max_tokens": 1500}),
    "search, filters and hard text": Case(
        "Search",
        [
            [
                search("lens", 3, kind="odd", date_from="1900-01-01"),
                ("grep", {"pattern": "(?i)fresnel|東京"}),
            ],
            [("read", {"id": "@notice"}), ("text_search", {"query": "river", "pages_max": 3})],
            report("@notice"),
        ],
        FILTERS
        | {"tools": ["search", "text_search", "grep", "read", "report_helpful_ids"], "page_chars": 120},
    ),
    "prune": Case("Prune", [*PRUNING, report(*CHAIN)]),
    "prune, disguised and full": Case(
        "Prune",
        [[search("lighthouse lens river", 15)], HOPS[0], EMPTYING, CutOff("Hm"), report("@lighthouse")],
        DISGUISED | {"max_tokens": 3000, "prune_hard": 0.6},
    ),
    "answer": Case("Answer", [*HOPS, answer("The river Senna.", *CHAIN)]),
    "answer, disguised and partly right": Case(
        "Answer", [*HOPS, CutOff("It is"), answer("Senna water", "@lighthouse", "none")], DISGUISED
    ),
    "critic": Case("Critic", [[("submit_value", {"value": 0.5})]], task=VALUE),
    "critic, bad value": Case("Critic", [[("submit_value", {"value": "high"})]], DISGUISED, VALUE),
    "critic, cut off": Case("Critic", [CutOff("About")], task=VALUE),
    "propose": Case(
        "Propose", [*TWO_PAGES, propose("Which river passes that maker's home?", *QUOTES)], task=SEED
    ),
    "propose, disguised and copied": Case(
        "Propose",
        [*TWO_PAGES, CutOff("So"), propose("Where?", QUOTES[0]), propose(QUOTES[0], QUOTES[0], "not there")],
        DISGUISED,
        SEED,
    ),
}

# Each named reward is also pinned with its defaults.
PARAMETERS = [
    ("ndcg", {"cutoff": 2}),
    ("f_beta", {"beta": 3}),
    ("length", {"soft": 100, "hard": 900}),
    ("turns", {"soft": 1, "hard": 5}),
    ("context1", {"beta": 2, "turns_soft": 2, "turns_hard": 7}),
    ("proposal", {"min_targets": 3}),
    *((name, {"length_soft": 50, "length_hard": 700}) for name in ("default", "sid1", "sid1_f1", "answer")),
]
ANSWERS = (None, "", "Senna", "the RIVER senna!", "a river", "Senna water", "yes", "712", "1,200", "Sénna")


def records(count=30):
    """Seeded records that reach the corners of each formula: grades, copies, streaks of prunes and ramps."""
    rng, ids = random.Random(0), list("abcdefghi")
    golds = (["a"], ["a", "b", "c"], [{"any": ["a"], "grade": 3}, ["b", "c"], "d"], [["a", "b"], ["b", "c"]])
    for number in range(count):
        shown = rng.sample(ids, rng.randint(2, 9))
        ranking = sorted(shown, key=lambda id: ord(id) + 6 * rng.random())[: rng.choice((0, 1, 2, 3, 5, 9))]
        ranking = ranking if number % 11 else []
        metadata = {"answer_documents": ["b"], "seed": "a", "target": rng.randint(0, 8) / 4, "bounds": [0, 2]}
        made = {"quoted": rng.random() < 0.8, "copied": rng.random() < 0.2, "names_ids": rng.random() < 0.2}
        answers = rng.choice((["River Senna", "Senna"], ["River Senna", "1200"], ["yes sir", "712 metres"]))
        yield {
            "task": {"id": "t", "question": "Which?", "gold": rng.choice(golds), "answers": answers}
            | {"metadata": metadata},
            "max_turns": 8,
            "max_tokens": 2000,
            "outcome": "reported" if ranking else "turn_limit",
            "ranking": ranking,
            "answer": ANSWERS[number % len(ANSWERS)],
            "shown": shown,
            "calls": [[0, "prune", {}]] * rng.choice((0, 0, 0, 3, 5, 9)),
            "turns": rng.choice((1, 3, 5, 8, 90)),
            "format_errors": rng.choice((0, 0, 1, 2, 5)),
            "prompt_tokens": 400,
            "sampled_tokens": rng.randint(10, 500),
            "observed_tokens": rng.randint(0, 1100),
            "state": {"value": rng.randint(-2, 10) / 4, "proposal": made} if number % 5 else {},
        }
