"""An environment's id and a reward's name are versions: the same actions give the same ids and reward."""

import json

from tests.release import observing
from tests.release.pins import each, pinned


@each("episodes")
def test_an_episode_has_the_same_ids_masks_and_reward(files, name, pin):
    assert observing.differences(pin["seen"], observing.play(observing.start(pin), pin["actions"])) == []


@each("qwen3")
def test_so_it_has_in_a_real_models_ids(qwen3, files, name, pin):
    today = observing.play(observing.start(pin, tokenizer=qwen3), pin["actions"], observing.digest)
    assert observing.differences(pin["seen"], today) == []


@each("rewards", lambda name, pin: name != "records")
def test_a_named_reward_keeps_its_formula(release, name, pin):
    reward, options = name.split(" ", 1)
    today = observing.rewards(reward, json.loads(options), pinned(release, "rewards")["records"])
    assert observing.differences(pin, today) == []
