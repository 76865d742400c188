"""The -v1 rewards: a hop pays, a dump does not, and no blind policy beats honest partial work."""

from math import log2

import pytest
from hypothesis import given
from hypothesis import strategies as st

import searchenv
from searchenv import Outcome, Record, Task
from searchenv.analysis.audit.lazy import lazy_rewards, lazy_winners
from searchenv.rewards.teaching import answer_v1, search_v1
from tests.support import run


def record(ranking, shown=(), gold="ab", **fields):
    task = Task("t", "q", tuple(gold), ("Senna",))
    seen = list(dict.fromkeys([*ranking, *shown]))
    return Record(task, 8, 1000, Outcome.REPORTED, list(ranking), shown=seen, **fields)


def earns(*arguments, **fields):
    return search_v1(record(*arguments, **fields))["reward"]


def wrong(count):
    return [f"x{n}" for n in range(count)]


def test_a_worked_example():
    ndcg, found, size = 1 / (1 + 1 / log2(3)), 0.5 + 0.5 * 10 / 20, 1 / (1 + 0.03 * 3**2 / 2)
    expected = 0.1 + 0.9 * (0.75 * ndcg + 0.25 * found) * size * (0.6 + 0.4 * 0.75)
    assert earns(["a", *wrong(4)], ["b", *wrong(18)], format_errors=1) == pytest.approx(expected)


def test_each_step_towards_the_second_hop_is_free_or_pays():
    assert earns("a") == earns("a", "xyz") == earns("ax") < earns("a", "b") == earns("ax", "b") < earns("ab")
    assert earns("a", "b") - earns("a") > 0.1


def test_an_exact_report_earns_one_however_long_the_search():
    assert earns("ab", wrong(500), sampled_tokens=10**5) == 1


def test_length_costs_only_when_asked_to():
    assert search_v1(record("ab", sampled_tokens=750), length_cost=0.3)["reward"] == pytest.approx(0.865)


@pytest.mark.parametrize("targets", [2, 4, 12, 40])
def test_every_target_in_a_dump_loses_to_half_of_them_alone(targets):
    gold = [f"g{n}" for n in range(targets)]
    dump = [*gold, *wrong(8 + 2 * targets)]
    assert earns(dump, gold=gold) < earns(gold[: targets // 2], gold=gold)


def test_dozens_of_targets_do_not_buy_dozens_of_free_guesses():
    gold = [f"g{n}" for n in range(40)]
    assert earns([*gold[:6], *wrong(34)], gold=gold) < earns(gold[:3], gold=gold)


def test_a_copy_of_a_met_fact_is_not_padding():
    assert earns("abc", gold=["a", ["b", "c"]]) == 1 > earns("abx") > 0.98


@given(st.integers(0, 50), st.integers(0, 2000))
def test_quit_miss_and_hit_are_ordered(errors, padding):
    assert 0 == earns("", "ab") < earns("x") == 0.1 < earns([*wrong(padding), "a"], format_errors=errors)


def test_a_hop_pays_in_answer_before_the_answer_is_right():
    def paid(ranking, shown="", answer="Ebble", **fields):
        return answer_v1(record(ranking, shown, answer=answer, **fields))["reward"]

    assert (
        paid("a") < paid("a", "b") < paid("ab") < paid("", answer="Senna") < paid("ab", answer="Senna") == 1
    )
    assert paid(["a", "b", *wrong(30)]) < paid("a")
    assert paid("", answer="Senna", gold="") == 1


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    out = tmp_path_factory.mktemp("world") / "world"
    searchenv.world(out, documents=1000, tasks=30, hops=[2, 3, 4, 5], comparisons=0)
    return out


def audited(corpus, id, **settings):
    env = searchenv.Environment(corpus=corpus, env=id, **settings)
    return run(lazy_rewards(env, env.tasks[:30]))


@pytest.mark.parametrize("id", ["searchenv/Search-v1", "searchenv/Prune-v1"])
@pytest.mark.parametrize("corpus", ["world", "musique"])
def test_no_blind_policy_earns_as_much_as_half_the_targets(corpus, id, request):
    earned = audited(request.getfixturevalue(corpus), id)
    assert earned["half"]["precision"] == 1 and 0.35 < earned["half"]["recall"] <= 0.5
    assert earned["crawl"]["recall"] > earned["half"]["recall"] and earned["crawl"]["reward"] < 0.2
    assert lazy_winners(earned) == []


def test_the_audit_names_a_reward_that_pays_for_a_crawl(world):
    (said,) = (line for line in lazy_winners(audited(world, "searchenv/Prune-v0")) if "'crawl'" in line)
    assert said.endswith("the reward pays for blind guesses.")


def test_easy_tasks_are_not_blamed_on_the_reward(shared, tmp_path):
    searchenv.index(shared / "data" / "hotpotqa" / "dev_distractor_200.jsonl.gz", tmp_path / "c")
    said = lazy_winners(audited(tmp_path / "c", "searchenv/Search-v1", max_turns=2))
    assert said and all(line.endswith("one search does much of these tasks.") for line in said)


def test_a_tie_at_nothing_is_no_warning(demo_corpus):
    assert lazy_winners(audited(demo_corpus, "searchenv/Answer-v1", reward="exact_match")) == []
