"""The task rows of KILT and Search-R1, rewritten with the columns that any other task row has."""

from collections.abc import Mapping
from typing import Any

from searchenv.backends.labels import BY_TITLE
from searchenv.ingest.formats.columns import Row, is_known
from searchenv.ingest.formats.literals import records, spelled
from searchenv.ingest.formats.values import as_id, as_text
from searchenv.ingest.multihop import is_multihop


def in_usual_columns(row: Row, given: Mapping[str, str]) -> Row:
    if isinstance(reward := spelled(row.get("reward_model")), dict):
        return _from_search_r1(row, reward)
    return _from_kilt(row, given) if _is_kilt(row) else row


def _from_search_r1(row: Row, reward: Row) -> Row:
    """Its files merge datasets whose ids collide, and hold a trainer's columns that are not the task's."""
    extra = each if isinstance(each := spelled(row.get("extra_info")), dict) else {}
    truth = reward.get("ground_truth")
    id = row.get("id") or f"{extra.get('split')}_{extra.get('index')}"
    task = {
        "id": f"{row.get('data_source')}/{id}",
        "question": row.get("question") or extra.get("question"),
        "golden_answers": truth.get("target") if isinstance(truth, dict) else truth,
        "split": extra.get("split"),
    }
    labelled = task | {"metadata": row.get("metadata")}
    return labelled if is_multihop(labelled) else task


def _is_kilt(row: Row) -> bool:
    if "output" not in row:  # a test split
        return "input" in row and row.keys() <= {"id", "input", "meta", "split"}
    entries = _objects(row["output"])
    is_labels = entries is not None and all(each.keys() & {"answer", "provenance"} for each in entries)
    return "input" in row and is_labels


def _from_kilt(row: Row, given: Mapping[str, str]) -> Row:
    outputs = _objects(row.get("output")) or []
    answers = list(dict.fromkeys(filter(None, (as_text(each.get("answer"), "answer") for each in outputs))))
    made = {"question": row["input"], "answers": answers, "gold": _kilt_gold(list(map(_pages, outputs)))}
    replaced = {"input", "output"}.difference(given.values())
    rest = {name: each for name, each in row.items() if name not in replaced}
    lacking = [role for role in made if role not in given and not any(is_known(name, role) for name in rest)]
    return rest | {role: made[role] for role in lacking}


def _pages(output: Row) -> dict[str, str]:
    """The title of each page that together support this output, by its id."""
    return {
        as_id(page.get("wikipedia_id"), "wikipedia_id"): as_text(page.get("title"), "title").strip()
        for page in _objects(output.get("provenance")) or []
    }


def _kilt_gold(evidence: list[dict[str, str]]) -> list[list[str]]:
    """Any one output's pages suffice. Single pages are one fact; otherwise the fewest pages are each one."""
    single = {id: title for pages in evidence if len(pages) == 1 for id, title in pages.items()}
    fewest = min(filter(None, evidence), key=len, default={})
    facts = [single] if single else [{id: title} for id, title in fewest.items()]
    # The titles serve a corpus that has other ids.
    return [[*fact, *(BY_TITLE + each for each in fact.values() if all(fact.values()))] for fact in facts]


def _objects(value: Any) -> list[Row] | None:
    entries = records(spelled(value))
    return entries if all(isinstance(each, dict) for each in entries) else None
