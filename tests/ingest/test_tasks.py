import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from searchenv.backends.local.store import Store
from searchenv.core.data import Fact, Task
from searchenv.core.errors import ConfigError, DataError
from searchenv.ingest.formats.rows import Reading
from searchenv.ingest.indexing import index
from searchenv.ingest.qrels import judged_tasks
from searchenv.ingest.tasks import load_tasks, read_tasks, write_tasks
from tests.ingest.files import read, save, sections, stored

HOTPOT = {
    "_id": "h1",
    "question": "Who?",
    "answer": "Zoë",
    "supporting_facts": [["Rush", 0], ["Rush", 9], ["Absent", 0]],
    "context": [["Rush", ["A band.", " From Canada."]], ["Other", ["No."]]],
}
QUERIES = "1\tfirst question\n2\tsecond question\n3\tnever judged\n"


def musique(id, *paragraphs, **more):
    rows = [{"title": "Same", "paragraph_text": text, "is_supporting": mark} for text, mark in paragraphs]
    return {"id": id, "question": "Who?", "answer": "A", "answer_aliases": ["B"], "paragraphs": rows, **more}


def test_tasks_round_trip(tmp_path):
    gold = ["d1", ["d2", "d2-copy"], {"any": ["d3"], "grade": 2}]
    tasks = [
        Task("007", "Où?", gold, ["[1]"], "train", {"hops": 3, "deep": {"a": []}, "blank": ""}),
        Task("b", "B"),
    ]
    write_tasks(tasks, tmp_path / "new/tasks.jsonl")
    assert read_tasks(tmp_path / "new/tasks.jsonl") == tasks


def test_a_failed_write_leaves_the_earlier_task_file(tmp_path):
    write_tasks([Task("a", "A")], path := tmp_path / "tasks.jsonl")
    with pytest.raises(TypeError):
        write_tasks([Task("b", "B"), Task("c", "C", metadata={"x": object()})], path)
    assert (read_tasks(path), list(tmp_path.iterdir())) == ([Task("a", "A")], [path])


@pytest.mark.parametrize(
    "cell", ["007;12", "007, 12", "007|12", '[""007"", 12]', "['007', '12']", "['007' '12']"]
)
def test_a_cell_can_list_its_gold(tmp_path, cell):
    path = save(tmp_path / "a.csv", f'Query ID,Query,Relevant IDs,Answer\n1,Why?,"{cell}","Paris, Texas"\n')
    assert read_tasks(path) == [Task("1", "Why?", ["007", "12"], ["Paris, Texas"])]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"id": "b"}, "field 'question' is missing"),
        ({"id": "b", "question": " "}, "field 'question'"),
        ({"id": "a", "question": "Another"}, "field 'id': 'a' is already .* line 1"),
        ({"id": "b", "question": "Q", "gold": [{"any": ["d"], "grade": 0}]}, "field 'gold'"),
        ({"id": "b", "question": "Q", "gold": [None]}, "field 'gold'"),
        (HOTPOT | {"context": ["ab"]}, "field 'context'"),
        (musique("m", ("text", "no")), "field 'is_supporting'"),
    ],
)
def test_a_bad_task_is_named_by_file_line_and_field(tmp_path, row, cause):
    with pytest.raises(DataError, match=rf"a\.jsonl, line 2: {cause}"):
        read_tasks(save(tmp_path / "a.jsonl", [{"id": "a", "question": "Q"}, row]))


def test_paragraphs_of_one_title_stay_apart_and_a_task_file_names_the_same_ones(tmp_path):
    rows = [musique("3hop1__1", ("one", True), ("two", False)), musique("2hop__2", ("two", True))]
    path = save(tmp_path / "a.jsonl", [*rows, musique("2hop__2", ("one", True), answerable=False)])
    made = index(path, tmp_path / "corpus")
    one, two = stored(made)
    assert (made.documents, made.duplicate_documents, made.tasks_without_gold) == (2, 2, 1)
    assert read_tasks(path) == read_tasks(made.corpus / "tasks.jsonl")
    assert read_tasks(path)[:2] == [
        Task("3hop1__1", "Who?", [one], ["A", "B"], metadata={"hops": 3}),
        Task("2hop__2", "Who?", [two], ["A", "B"], metadata={"hops": 2}),
    ]
    other = save(tmp_path / "b.jsonl", [musique("x", ("three", True))])
    assert load_tasks(other, made)[0].gold[0].documents[0] not in (one, two)  # a shared title is not enough


@pytest.mark.parametrize("form", ["2wiki", "parallel", "strings", "flashrag"])
def test_every_copy_of_hotpotqa_gives_the_same_gold(tmp_path, form):
    facts = {"title": ["Rush", "Absent"], "sent_id": [0, 0]}
    context = {"title": ["Rush", "Other"], "sentences": [["A band.", " From Canada."], ["No."]]}
    parallel = {"supporting_facts": facts, "context": context}
    row = {
        "2wiki": HOTPOT | {"context": [["Rush", ["A band.", "From Canada."]], ["Other", ["No."]]]},
        "parallel": {"id": "h1", "question": "Who?", "answer": "Zoë", **parallel},
        "strings": HOTPOT | {name: json.dumps(HOTPOT[name]) for name in parallel},
        "flashrag": {"id": "h1", "question": "Who?", "golden_answers": ["Zoë"], "metadata": parallel},
    }[form]
    rush, _ = read(path := save(tmp_path / "a.jsonl", [row]))
    assert rush.text == "A band. From Canada."
    assert read_tasks(path) == [Task("h1", "Who?", [rush.id, "title:Absent"], ["Zoë"], metadata={"hops": 2})]


def test_gold_falls_back_on_its_title_and_absent_gold_stays(tmp_path):
    rows = [{"id": id, "title": "Rush", "text": f"Passage {id}"} for id in "12"]
    tasks = save(tmp_path / "tasks.jsonl", [HOTPOT])
    made = index(save(tmp_path / "wiki.jsonl", rows), tmp_path / "corpus", tasks=tasks)
    assert load_tasks(tasks, made)[0].gold == (Fact(("1", "2")), Fact(("title:Absent",)))
    assert made.tasks_missing_gold == 1


def test_a_later_label_on_a_parent_means_any_chunk_without_a_scan(tmp_path, monkeypatch):
    save(tmp_path / "docs/trees.md", sections("oak", "elm"))
    parts = [{"id": f"p{n}", "parent": 7 if n < 2 else n, "text": "part"} for n in range(200)]
    made = index(save(tmp_path / "docs/parts.jsonl", parts).parent, tmp_path / "corpus")
    trees = tuple(id for id in stored(made) if id.startswith("trees.md#"))
    tasks = save(
        tmp_path / "t.jsonl", [{"id": "q", "question": "Q", "gold": [{"any": ["trees.md"], "grade": 2}, 7]}]
    )
    rows, get = [], Store.__getitem__
    monkeypatch.setattr(Store, "__getitem__", lambda store, row: rows.append(row) or get(store, row))
    assert load_tasks(tasks, made)[0].gold == (Fact(trees, 2), Fact(("p0", "p1", "p7")))
    assert len(trees) == 2
    assert len(rows) < 20


def test_files_named_for_splits_give_them_only_when_there_are_several(tmp_path):
    files = [save(tmp_path / f"m_{name}.jsonl", [musique(name, (name, True))]) for name in ("train", "dev")]
    for number, expected in [(1, [None]), (2, ["train", "dev"])]:
        made = index(files[:number], tmp_path / f"corpus{number}")
        assert [task.split for task in read_tasks(made.corpus / "tasks.jsonl")] == expected


@pytest.mark.parametrize(
    ("names", "splits"),
    [
        (["MusiqueTraining.jsonl", "m-val-00000-of-00001.jsonl"], ["training", "val"]),
        (["train/0.jsonl", "Test/0.jsonl"], ["train", "test"]),
        (["test/latest.jsonl", "test/older.jsonl"], [None, None]),
        (["qa.jsonl", "test_unseen_in_train.jsonl"], [None, "test"]),
        (["rag_eval_train.jsonl", "rag_eval_test.jsonl"], ["train", "test"]),
        (["nqtrain.jsonl", "nqtest.jsonl"], ["nqtrain", "nqtest"]),
    ],
)
def test_a_split_is_read_from_what_tells_the_files_apart(tmp_path, names, splits):
    files = [save(tmp_path / name, [musique(name, (name, True))]) for name in names]
    made = index(files, tmp_path / "corpus")
    assert [task.split for task in read_tasks(made.corpus / "tasks.jsonl")] == splits


def test_shards_of_judgements_are_one_split(tmp_path):
    qrels = [save(tmp_path / f"test-0000{n}-of-00002.tsv", f"1\td{n}\t1\n") for n in range(2)]
    tasks, _ = judged_tasks([save(tmp_path / "q.tsv", QUERIES)], qrels, Reading())
    assert tasks == [Task("1", "first question", ["d0", "d1"], split="test")]


def test_a_files_name_does_not_hide_a_querys_own_split(tmp_path):
    queries = save(tmp_path / "q.jsonl", [{"id": "1", "question": "Who?", "split": "Test"}])
    (task,), _ = judged_tasks([queries], [save(tmp_path / "labels.tsv", "1\td\t1\n")], Reading())
    assert task.split == "Test"


def test_search_r1_questions_keep_their_datasets_apart(tmp_path):
    def row(source, facts):
        trainer = {
            "prompt": [{"role": "user", "content": "..."}],
            "extra_info": {"split": "train", "index": 0},
        }
        truth = {"reward_model": {"ground_truth": {"target": ["A"]}}, "metadata": {"supporting_facts": facts}}
        return (
            {"id": "train_0", "question": "Q", "golden_answers": ["A"], "data_source": source}
            | trainer
            | truth
        )

    rows = [row("nq", None), row("hotpotqa", {"title": ["Rush"], "sent_id": [0]})]
    pq.write_table(pa.Table.from_pylist(rows), tmp_path / "a.parquet")
    assert read_tasks(tmp_path / "a.parquet") == [
        Task("nq/train_0", "Q", [], ["A"], "train"),
        Task("hotpotqa/train_0", "Q", ["title:Rush"], ["A"], "train", {"hops": 1}),
    ]


QRELS = {
    "test.tsv": "query-id\tcorpus-id\tscore\r\n1\t007\t2\r\n1\tb\t0\r\n2\tc\t1\r\n",
    "qrels.test": "# a comment\n1 0 007 2\n1 0 b -1\n\n2  Q0  c  1",
    "test-qrels.txt": "qid iter docid rel\n1 0 007 2\n2 0 c 1\n",
    "qrels.test.tsv": "1\t0\t007\t2\n2\t0\tc\t1\n",
    "test.csv": "Relevance;Doc ID;Query ID\n2;007;1\n1.0;c;2\n",
    "qrels_test.csv": "1,007,2\n2,c,1\n",
    "test.jsonl": [{"qid": 1, "docid": "007", "score": 2}, {"qid": 2, "docid": "c", "score": 1}],
    "test.json": '{"1": {"007": 2, "b": 0}, "2": {"c": 1}}',
}


@pytest.mark.parametrize("name", QRELS)
def test_qrels_in_any_form_give_the_same_tasks(tmp_path, name):
    found = judged_tasks(
        [save(tmp_path / "queries.tsv", QUERIES)], [save(tmp_path / name, QRELS[name])], Reading()
    )
    first = Task("1", "first question", [Fact(("007",), 2)], split="test")
    assert found == ([first, Task("2", "second question", ["c"], split="test")], 1)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("1 0 a 1\n2 0 b high\n", "line 2: field 'score'"),
        ("1 0 a 1\n2 0 b\n", "line 2: expected a query"),
        ("1 Q0 a 1 9.5 bm25\n", "looks like a run"),
        ("qid,docid,verdict\n1,a,0\n", "line 2: field 'grade' is missing"),
        ("9 0 a 1\n", "'9', are not in"),
        ("1 0 a 0\n", "no query has"),
    ],
)
def test_bad_qrels_are_refused(tmp_path, content, cause):
    with pytest.raises(DataError, match=cause):
        judged_tasks([save(tmp_path / "q.tsv", QUERIES)], [save(tmp_path / "qrels", content)], Reading())


def test_a_query_judged_in_two_splits_is_a_task_in_each(tmp_path):
    qrels = [save(tmp_path / f"{split}.tsv", f"1\t{split}-doc\t1\n") for split in ("dev", "test")]
    tasks, _ = judged_tasks([save(tmp_path / "q.tsv", QUERIES)], qrels, Reading())
    assert [(task.id, task.split) for task in tasks] == [("1", "dev"), ("1/test", "test")]


@pytest.mark.parametrize(
    "topics",
    [
        "<top>\n<num> Number: 051\n<title> Topic: Tea &amp;\ncake\n<desc> Description:\nIs p < 1?\n</top>",
        '<topics>\n<topic number="51"><query>Tea &amp; cake</query>'
        "<description>Is p &lt; 1?</description></topic>",
    ],
)
def test_trec_topics_ask_their_title_unless_told(tmp_path, topics):
    files = [save(tmp_path / "topics.51", topics)], [save(tmp_path / "qrels.txt", "51 0 a 1")]
    expected = Task("51", "Tea & cake", ["a"], metadata={"description": "Is p < 1?"})
    assert judged_tasks(*files, Reading())[0] == [expected]
    assert judged_tasks(*files, Reading({"question": "description"}))[0][0].question == "Is p < 1?"


def test_a_passage_keeps_its_grade_and_a_negative_one_is_not_gold(tmp_path):
    judged = [{"doc_id": "a", "relevance": "0"}, {"doc_id": "b", "relevance": 3}, {"id": "c", "score": -1}]
    retrieved = [{"passage_id": "d", "text": "DPR's", "score": 1000}, {"id": "e", "score": -0.4}]
    (task,) = read_tasks(save(tmp_path / "a.jsonl", [{"question": "Q", "gold": judged + retrieved}]))
    assert task.gold == (Fact(("b",), 3), Fact(("d",)), Fact(("e",)))
    for text in ("doc_id,label\nQ,d2,0", "gold,relevance\nQ,d2,0", 'doc_ids,relevance\nQ,d1;d2,"[1, 0]"'):
        with pytest.raises(DataError, match=r"line 2.*is not relevant.*--qrels"):
            read_tasks(save(tmp_path / "a.csv", f"question,{text}"))
    assert read_tasks(save(tmp_path / "a.csv", "question,gold,label\nQ,d2,0"))[0].gold == (Fact(("d2",)),)


def test_a_question_is_never_taken_for_an_id(tmp_path):
    (task,) = read_tasks(save(tmp_path / "dpr.csv", "who got the first nobel prize\t['Röntgen']\n"))
    assert (task.question, task.answers) == ("who got the first nobel prize", ("Röntgen",))
    for text in ("In 1999, who won?\nIn 2000, who lost?\n", "Who won in 1999?\tThe home side\n"):
        with pytest.raises(DataError, match="field 'question' is missing"):
            read_tasks(save(tmp_path / "a.txt", text))


@pytest.mark.parametrize(
    ("files", "gold"),
    [
        (["1 0 a 1", "1 0 b 1", "1 0 c 1\n1 0 a 1"], ["a", "b", "c"]),
        (["1\tDoc two\n1\tDoc 2"], ["Doc two", "Doc 2"]),
        (["1\td1 1\n1\td2 0"], ["d1"]),
        (["1\t0 a 1"], ["a"]),
    ],
)
def test_every_judgement_of_a_split_reaches_its_task(tmp_path, files, gold):
    qrels = [save(tmp_path / str(n) / "test.tsv", text) for n, text in enumerate(files)]
    (task,), _ = judged_tasks([save(tmp_path / "queries.tsv", QUERIES)], qrels, Reading())
    assert task == Task("1", "first question", gold, split="test")


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        (["1 0 a 1", "1 0 a 2"], "grades 'a' differently"),
        (["1\tDoc 2"], "a grade or part of an id"),
        (["qid,docid,rel0\n1,a,1"], "--column grade=NAME"),
    ],
)
def test_judgements_that_could_mean_two_things_are_refused(tmp_path, files, cause):
    qrels = [save(tmp_path / str(n) / "test.csv", text) for n, text in enumerate(files)]
    with pytest.raises(DataError, match=cause):
        judged_tasks([save(tmp_path / "queries.tsv", QUERIES)], qrels, Reading())


def test_a_mistyped_column_is_refused_though_its_role_is_optional(tmp_path):
    rows = save(tmp_path / "a.jsonl", [{"text": "untitled"}, {"text": "titled", "Name": "N"}])
    assert index(rows, tmp_path / "good", columns={"title": "name"}).documents == 2
    with pytest.raises(ConfigError, match="title=nmae: no row has"):
        index(rows, tmp_path / "bad", columns={"title": "nmae"})
    assert not (tmp_path / "bad").exists()
