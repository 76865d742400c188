"""Our step beside skyrl-gym's search environment, and our ranking beside bm25s."""

import subprocess
from functools import partial
from statistics import mean

import numpy as np
import pytest

from benchmarks import release
from benchmarks.corpora import corpus, warm
from benchmarks.measure import TURNS, Player, aim, cpu_seconds, interleaved
from benchmarks.queries import SETS, rounds_of, warmed
from searchenv.backends.local.backend import LocalBackend
from searchenv.backends.local.postings import layout
from searchenv.backends.text.languages import QUESTION_WORDS

OPENING = [{"role": "system", "content": "You help."}, {"role": "user", "content": "Hello."}]


class SkyRL:
    """Steps as SkyRL's generator takes them: decode, step, and encode the observation.

    By default it encodes through the chat template, behind a fixed opening. `tuned` is its mode that uses no
    template, and also stops `requests` from looking for proxies at each call.
    """

    def __init__(self, port, tokenizer, *, tuned):
        from skyrl_gym.envs.search.env import SearchEnv, SearchEnvConfig

        self.url, self.tokenizer, self.tuned = f"http://127.0.0.1:{port}", tokenizer, tuned
        config = SearchEnvConfig(search_url=f"{self.url}/retrieve", topk=10)
        self.make = lambda: SearchEnv(config, {"reward_spec": {"ground_truth": {}}, "max_turns": TURNS + 2})
        self.session = self.make().tool_group.session  # all of its environments share this
        self.opening_length = len(tokenizer.apply_chat_template(OPENING, return_dict=False))

    def __call__(self, queries):
        self.session.trust_env = not self.tuned
        seconds = -self.session.get(f"{self.url}/cpu").json()
        for number, query in enumerate(queries):
            if number % TURNS == 0:
                env, context = self.make(), []
            sampled = self.tokenizer.encode(f"<search>{query}</search>")
            seconds += cpu_seconds(self.step, env, context, sampled)
            assert "Search error" not in env.chat_history[-1]["content"]
        return seconds + self.session.get(f"{self.url}/cpu").json()

    def step(self, env, context, sampled):
        (reply,) = env.step(self.tokenizer.decode(sampled))["observations"]
        if self.tuned:
            context += sampled + self.tokenizer.encode(reply["content"], add_special_tokens=False)
        else:
            ids = self.tokenizer.apply_chat_template(
                [*OPENING, reply], add_generation_prompt=True, return_dict=False
            )
            context += sampled + ids[self.opening_length :]


@pytest.fixture(scope="module")
def retriever_port():
    """The release's server, which has Tantivy, the release's snippets and FastAPI's fastest settings."""
    for module in ("skyrl_gym", "fastapi", "uvicorn", "uvloop", "httptools"):
        pytest.importorskip(module)
    command = release.python(release.source(), "-m", "benchmarks.retriever", warm(release.corpus("100k")))
    with subprocess.Popen(**command, stdout=subprocess.PIPE) as server:
        try:
            yield int(server.stdout.readline())
        finally:
            server.terminate()


@pytest.fixture(scope="module")
def steppers(qwen3, retriever_port):
    ours = Player(warm(corpus("100k")), qwen3)
    theirs = partial(SkyRL, retriever_port, ours.chat.tokenizer)
    sides = {"searchenv": ours, "tuned": theirs(tuned=True), "default": theirs(tuned=False)}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("no_proxy", "127.0.0.1")
        yield {name: warmed(side) for name, side in sides.items()}


@pytest.mark.parametrize("kind", SETS)
def test_steps_against_skyrl_gym_at_100k(benchmark, figures, steppers, kind):
    seconds = benchmark.pedantic(interleaved, (rounds_of(kind, 10, 40),), steppers, rounds=1)
    ratios = {f"ratio_to_{name}": seconds[name] / seconds["searchenv"] for name in ("tuned", "default")}
    figures(**{f"{name}_per_s": 400 / spent for name, spent in seconds.items()}, **ratios)
    aim(ratios["ratio_to_tuned"], target=12, floor=6)


def bm25s_search(folder, documents, every_query):
    """With numba, our stop words, and each round's queries as one batch.

    It builds its index in memory, which 10M passages do not fit. So it is handed its matrix ready made, from
    our postings, for the terms of these queries alone.
    """
    bm25s, stemmer = pytest.importorskip("bm25s"), pytest.importorskip("Stemmer").Stemmer("english")
    stop_words = [*bm25s.stopwords.STOPWORDS_EN, *QUESTION_WORDS.split()]
    # By default it drops words of one character, which have many postings, and would do a smaller job.
    words = {"token_pattern": r"[^\W_]+", "stopwords": stop_words, "stemmer": stemmer}
    tokenize = partial(bm25s.tokenize, **words, return_ids=False, show_progress=False)
    files = {name: np.memmap(folder / "postings" / name, dtype, "r") for name, dtype in layout.FILES.items()}
    hashes, index, columns = np.array(files["terms"]["high"]), bm25s.BM25(backend="numba"), {}
    for term in {term for terms in tokenize(every_query) for term in terms}:
        high = np.frombuffer(layout.hashes_of([term], 0), "<u8")[0]
        if hashes[place := np.searchsorted(hashes, high) % len(hashes)] == high:
            end, *_, start = files["terms"][place]["edges"]
            order = start + np.argsort(files["ranks"][start:end], kind="stable")
            idf = np.float32(np.log(1 + (documents - len(order) + 0.5) / (len(order) + 0.5)))
            columns[term] = files["ranks"][order].view(np.int32), idf * files["saturations"][order]
    ranks, scores = zip(*columns.values(), strict=True)
    warmed(tokenize)
    index.vocab_dict, index.nonoccurrence_array = {term: n for n, term in enumerate(columns)}, None
    index.scores = {
        "data": np.concatenate(scores),
        "indices": np.concatenate(ranks),
        "indptr": np.cumsum([0, *map(len, ranks)]),
        "num_docs": documents,
    }
    return lambda queries: index.retrieve(tokenize(queries), k=10, n_threads=1, show_progress=False).documents


@pytest.mark.parametrize("kind", SETS)
@pytest.mark.parametrize(
    ("size", "per_round", "target", "floor"), [("100k", 40, 1.3, 0.8), ("1M", 40, 3, 2), ("10M", 20, 8, 6)]
)
def test_ranking_against_bm25s(benchmark, figures, size, per_round, target, floor, kind):
    backend, rounds = LocalBackend(corpus(size)), rounds_of(kind, 10, per_round)
    every_query = [query for each in rounds for query in each]
    theirs = bm25s_search(backend.folder, len(backend.store), every_query)

    def ours(queries):
        return [backend._bm25.search(query, 10) for query in queries]

    sides = {"searchenv": partial(cpu_seconds, ours), "bm25s": partial(cpu_seconds, theirs)}
    warm(backend.folder)
    warmed(ours)
    seconds = benchmark.pedantic(interleaved, (rounds,), sides, rounds=1)
    pairs = zip(ours(rounds[0]), theirs(rounds[0]).tolist(), strict=True)
    same = mean(rank in others for ranked, others in pairs for rank, _ in ranked)
    ratio = seconds["bm25s"] / seconds["searchenv"]
    rates = {f"{name}_per_s": 10 * per_round / spent for name, spent in seconds.items()}
    figures(**rates, ratio=ratio, same_results=same)
    assert same >= 0.6  # they do the same job, though each has its own analysis of a query
    aim(ratio, target=target, floor=floor)
