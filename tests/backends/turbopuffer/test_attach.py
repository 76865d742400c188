import json
from contextlib import nullcontext

import pytest

import searchenv
from searchenv.backends.opening import default_tasks, open_backend
from searchenv.backends.protocol import Filter
from searchenv.core.data import Document
from searchenv.core.errors import ConfigError, CorpusError
from searchenv.core.hashing import id_hash
from searchenv.core.sync import run_sync
from tests.backends.folders import found
from tests.backends.services import bag_of_words, command, embeddings_api, refusal, served
from tests.backends.turbopuffer.double import KEY
from tests.backends.turbopuffer.namespace import Namespace

SCHEMA = {
    "id": "uint",
    "slug": "string",
    "body": {"type": "string", "full_text_search": {"language": "french"}, "regex": True},
    "headline": {"type": "string", "full_text_search": True},
    "pages": "uint",
    "sent": "datetime",
    "day": "string",
    "tags": "[]string",
    "embedding": {"type": "[256]f16", "ann": True},
}
ROWS = [
    {
        "body": "note on comets",
        "headline": "Sky",
        "pages": 3,
        "sent": "2020-05-31T23:00:00Z",
        "tags": ["New York"],
    },
    {"body": "note on tides", "pages": 4, "sent": "2020-06-01T00:00:00Z", "day": "2020-06-01T10:00"},
    {"body": "note with nothing else", "day": "unknown"},
    *[{"body": "copy"}] * 20,
]


@pytest.fixture
def attach(double, tmp_path):
    rows = [r | {"id": n, "slug": f"s{n}", "embedding": bag_of_words(r["body"])} for n, r in enumerate(ROWS)]
    double.namespaces["theirs"] = Namespace()
    double.namespaces["theirs"].write(
        {"schema": SCHEMA, "upsert_rows": rows, "distance_metric": "cosine_distance"}
    )
    yield ["attach", "theirs", "--out", tmp_path / "attached", "--text", "body"]
    assert not double.seen["write"] and not double.seen[400]


def test_documents_come_through_the_mapping(attach, capsys):
    with embeddings_api() as url:
        mapping = ["--title", "headline", "--metadata", "pages", "--vector", "embedding", "--embedder", url]
        backend = open_backend(command(*attach, *mapping)["corpus"])
        assert found(backend, "tides", 1, "semantic") == found(backend, "tides", 1, "hybrid") == ["1"]
    assert backend.capabilities.language == "french" and found(backend, "sky") == ["0"]
    assert run_sync(backend.fetch(["0", "00", "-1", "x", "9" * 20])) == [
        Document("0", "note on comets", "Sky", {"pages": 3}),
        *[None] * 4,
    ]
    assert KEY not in (attach[3] / "turbopuffer.json").read_text()
    assert "own text" not in capsys.readouterr().err


def test_another_models_vectors_are_noticed(attach, double, capsys):
    for number, row in double.namespaces["theirs"].rows.items():
        row["body"] = f"topic{number}"
    with embeddings_api() as url:
        command(*attach, "--vector", "embedding", "--embedder", url)
    assert "not found by their own text" in capsys.readouterr().err


@pytest.mark.parametrize(("attribute", "prefix"), [("id", ""), ("slug", "s")])
def test_their_order_of_ids_is_not_exposed(attach, attribute, prefix):
    backend = open_backend(command(*attach, "--id", attribute)["corpus"])
    ours = sorted((f"{prefix}{n}" for n in range(3, 23)), key=id_hash)[:4]
    assert found(backend, "copy", 4) == found(backend, "^copy", 4, "regex") == ours


def test_filters_fit_each_attributes_type_and_never_pass_a_missing_value(attach):
    backend = open_backend(command(*attach)["corpus"])
    for filter, ids in [
        (("pages", "number", "lte", 3.5), "0"),
        (("pages", "number", "gte", -1e30), "01"),
        (("pages", "number", "lte", -1), ""),
        (("pages", "category", "eq", "4"), "1"),
        (("pages", "category", "eq", "four"), ""),
        (("sent", "date", "lte", "2020-05"), "0"),
        (("sent", "date", "gte", "2020-06-01"), "1"),
        (("day", "date", "lte", "2020-06-01"), "1"),
        (("day", "date", "gte", "2020"), "1"),
        (("tags", "category", "eq", "new york"), "0"),
        (("tags", "category", "eq", "\ud800" + "x" * 5000), ""),
    ]:
        assert sorted(found(backend, "note", filters=[Filter(*filter)])) == list(ids), filter
    for fields in ({"day": "number"}, {"body": "category"}, {"absent": "date"}):
        with pytest.raises(ConfigError, match=next(iter(fields))):
            backend.check_filters(fields)


def test_results_are_cached_only_while_the_namespace_cannot_change(attach, double, capsys):
    folder = command(*attach)["corpus"]
    assert "can change during a run" in capsys.readouterr().err
    for read_only in (False, True):
        double.namespaces["theirs"].read_only = read_only
        backend = open_backend(folder)
        assert found(backend, "tides") == found(backend, "tides")
        assert backend.usage()["cache_hits"] == read_only


def test_tasks_must_name_documents_as_the_mapping_does(attach, tmp_path, capsys):
    (tasks := tmp_path / "tasks.jsonl").write_text('{"id": "t", "question": "Tides?", "gold": ["s1"]}\n')
    assert "--id" in refusal(capsys, *attach, "--tasks", tasks)
    folder = command(*attach, "--tasks", tasks, "--id", "slug")["corpus"]
    assert default_tasks(folder) and command("eval", folder, "--policy", "bm25")["recall"] == 1


def test_a_mapping_that_does_not_fit_is_refused_and_leaves_nothing(attach, capsys):
    for options, cause in [
        (["--text", "content"], "no attribute 'content' for text; it has: body"),
        (["--text", "slug"], "no full-text index"),
        (["--title", "pages"], "has type uint"),
        (["--id", "body"], "must be filterable"),
        (["--vector", "embedding"], "--embedder"),
    ]:
        assert cause in refusal(capsys, *attach, *options)
    assert not attach[3].exists()


def test_a_newer_or_damaged_file_is_refused(attach):
    command(*attach)
    mapping = json.loads((file := attach[3] / "turbopuffer.json").read_text())
    for text, cause in [(json.dumps(mapping | {"version": 2}), "upgrade"), ("[", "not as")]:
        file.write_text(text)
        with pytest.raises(CorpusError, match=cause):
            open_backend(attach[3])


def test_an_id_that_is_not_unique_is_refused(attach, double, capsys):
    double.namespaces["theirs"].write(
        {"upsert_rows": [{"id": 99, "slug": "s1", "body": "x", "embedding": bag_of_words("x")}]}
    )
    assert "several rows have 's1'" in refusal(capsys, *attach, "--id", "slug")


@pytest.mark.parametrize("reached", [nullcontext, served], ids=["directly", "served"])
def test_a_scope_needs_its_attributes_as_metadata(attach, tmp_path, reached):
    task = {"id": "t", "question": "note", "gold": ["1"], "scope": {"filters": {"pages": {"min": 4}}}}
    (tasks := tmp_path / "tasks.jsonl").write_text(json.dumps(task))
    with reached(command(*attach)["corpus"]) as corpus:
        env = searchenv.Environment(corpus=corpus, tasks=tasks)
        for start in (lambda: env.tasks, lambda: env.episode(searchenv.Task.from_json(task))):
            with pytest.raises(ConfigError, match="--metadata pages"):
                start()
    with reached(command(*attach, "--metadata", "pages", "--out", tmp_path / "again")["corpus"]) as corpus:
        episode = searchenv.Environment(corpus=corpus, tasks=tasks).episode("t")
        assert found(episode.setup.backend, "note") == ["1"]
