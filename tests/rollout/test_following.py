import asyncio
from statistics import fmean

import searchenv
from searchenv import Task
from searchenv.core.text import folded_words
from tests.support import run


def play(env, policy, tasks):
    return [group[0] for group in asyncio.run(searchenv.run_groups(env, searchenv.policy(policy), tasks))]


def test_it_follows_the_name_that_the_question_relates_to(tmp_path):
    (tmp_path / "d.csv").write_text(
        "id,title,text\n"
        "film,Salt Road (film),Salt Road is a British Western starring Ann Lode and directed by Ivo Marsh.\n"
        "star,Ann Lode,Ann Lode (1901 to 1980) acted.\n"
        "maker,Ivo Marsh,Ivo Marsh came from Ebble.\n"
    )
    searchenv.index(tmp_path / "d.csv", tmp_path / "c")
    episode = searchenv.Environment(corpus=tmp_path / "c", reward={}).episode(
        Task("t", "Where is the director of Salt Road from?")
    )
    record = run(searchenv.play(episode, searchenv.policy("follow"))).record
    assert record.calls[1].arguments["query"] == "Ivo Marsh" and record.ranking == ["film", "maker"]


def test_on_real_text_it_beats_one_search_with_no_label_and_no_unseen_word(shared, tmp_path):
    searchenv.index(shared / "data" / "2wiki" / "train_500.json.gz", tmp_path / "c")
    env = searchenv.Environment(corpus=tmp_path / "c", env="searchenv/Search-v1")
    tasks = env.tasks[:100]
    followed, once = play(env, "follow", tasks), play(env, "bm25", tasks)
    assert fmean(t.metrics["ndcg@10"] for t in followed) > fmean(t.metrics["ndcg@10"] for t in once) + 0.1
    assert not any(t.record.format_errors for t in followed)

    unlabelled = play(
        searchenv.Environment(env.config, reward={}), "follow", [Task(t.id, t.question) for t in tasks]
    )
    assert [t.record.calls for t in unlabelled] == [t.record.calls for t in followed]
    for trajectory in followed:
        shown = [message["content"] for message in trajectory.messages if message["role"] in ("user", "tool")]
        for turn, call in enumerate(trajectory.record.calls[:-1], 1):
            assert set(folded_words(call.arguments["query"])) <= set(folded_words(" ".join(shown[:turn])))


def test_it_reports_when_a_full_context_allows_no_search(demo_corpus):
    env = searchenv.Environment(
        corpus=demo_corpus, env="searchenv/Prune-v1", prune_soft=0.01, prune_hard=0.01
    )
    records = [trajectory.record for trajectory in play(env, "follow", env.tasks)]
    assert [(record.turns, record.format_errors) for record in records] == [(2, 0)] * 3
