import pytest

from searchenv.core.splits import meant_by, role_of, without_shard

NAMES = {
    "train": [
        "Train",
        "TRAINING",
        "train2",
        "trainset",
        "hotpot_train_v1.1",
        "MusiqueTrain",
        "train-00001-of-00004",
    ],
    "validation": [
        "dev",
        "Val",
        "valid",
        "validation_matched",
        "dev.small",
        "nq-devset",
        "held-out",
        "Hold out",
    ],
    "test": ["TEST", "testing", "testA", "test2019", "dev_test", "BeirTestData"],
    None: [
        None,
        "",
        "A",
        "contest",
        "latest",
        "devices",
        "value",
        "constrained",
        "trainval",
        "train_test",
        "train+dev",
    ],
}


@pytest.mark.parametrize("role", NAMES)
def test_a_name_is_understood_exactly_or_not_at_all(role):
    assert {name: role_of(name) for name in NAMES[role]} == dict.fromkeys(NAMES[role], role)


@pytest.mark.parametrize(
    "name",
    ["dev-00000-of-00002", "dev-00000-of-00001-9aae03ff6938bc88", "dev.part2", "dev_shard_1_of_3", "dev_001"],
)
def test_a_shard_is_its_split(name):
    assert without_shard(name) == "dev"


def test_a_year_is_no_shard():
    assert [without_shard(name) for name in ("robust-04", "dl-2019")] == ["robust-04", "dl-2019"]


def test_a_name_finds_its_own_splits_before_others_of_its_role():
    present = ["Dev", "dev-0001", "dev2", "training"]
    assert meant_by("dev", present) == ["Dev", "dev-0001"]
    assert meant_by("val", present) == ["Dev", "dev-0001", "dev2"]
    assert meant_by("train", present) == ["training"] and meant_by("dev3", present) == []
