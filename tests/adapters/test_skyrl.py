"""SkyRL's own config, experiment, dataset, HTTP client, batch, advantages and evaluation.

Doubles stand for what needs Ray or a GPU: the inference server, on loopback, and the policy workers.
"""

import asyncio
import os
import runpy
import sys
from functools import partial
from types import SimpleNamespace

import pytest
from aiohttp import web

import searchenv
from tests.adapters import cluster
from tests.adapters.character_engine import CharacterEngine, Down
from tests.adapters.contract import (
    HALF,
    PRUNING,
    Contract,
    Sequence,
    by_group,
    launch_arguments,
    trained_turns,
)
from tests.adapters.trainer import need

pytestmark = pytest.mark.slow
main_base = need("skyrl.train.entrypoints.main_base")

from ray import cloudpickle  # noqa: E402
from searchenv_skyrl import experiment  # noqa: E402
from skyrl.backends.skyrl_train.inference_servers import engine_utils, remote_inference_client  # noqa: E402
from skyrl.train.fully_async_trainer import FullyAsyncRayPPOTrainer, GeneratedOutputGroup  # noqa: E402
from skyrl.train.generators.utils import prepare_generator_input  # noqa: E402

from tests.adapters import tiny_models  # noqa: E402


class Training:
    def __init__(self, config, plans, runner):
        self.engine, self.run = CharacterEngine(config.searchenv.config, plans), runner.run
        self.salts, self.finished = set(), set()
        built = experiment.SearchExperiment(config)
        url = self.run(self._serve())
        self.client = remote_inference_client.RemoteInferenceClient(
            url, [url], data_parallel_size=1, tokenizer=built.tokenizer
        )
        self.trainer = built.get_trainer(
            cfg=config,
            tracker=None,
            tokenizer=built.tokenizer,
            train_dataset=built.train_dataset,
            eval_dataset=built.eval_dataset,
            inference_engine_client=self.client,
            generator=built.get_generator(config, built.tokenizer, self.client),
            colocate_pg=None,
        )
        self.trainer.dispatch = SimpleNamespace(get_lcm_dp_size=lambda: 2)

    async def _serve(self):
        app = web.Application()
        app.add_routes(
            [web.post("/inference/v1/generate", self._generate), web.post("/finish_session", self._finish)]
        )
        self.server = web.AppRunner(app, access_log=None)
        await self.server.setup()
        await web.TCPSite(self.server, "127.0.0.1", 0, backlog=1024).start()
        return f"http://127.0.0.1:{self.server.addresses[0][1]}"

    async def _generate(self, request):
        body, session = await request.json(), request.headers["X-Session-ID"]
        assert body["model"] == self.trainer.cfg.trainer.policy.model.path
        self.salts.add(body["cache_salt"])
        try:
            ids, logprobs, reason = await self.engine.sample(
                session, body["token_ids"], body["sampling_params"]
            )
        except Down as error:
            return web.json_response({"error": {"message": str(error)}}, status=503)
        asked = body["sampling_params"]["logprobs"] is not None
        content = {"content": [{"logprob": value} for value in logprobs]} if asked else None
        return web.json_response(
            {"choices": [{"token_ids": ids, "logprobs": content, "finish_reason": reason}]}
        )

    async def _finish(self, request):
        self.finished.add(request.query["session_id"])
        return web.json_response({})

    def _input(self, prompts):
        config = self.trainer.cfg.generator
        sampling = engine_utils.get_sampling_params_for_backend("vllm", config.sampling_params)
        step = self.trainer.global_step
        return prepare_generator_input(
            prompts, config.n_samples_per_prompt, sampling, "unused", "train", step
        )[0]

    def _batch(self):
        trainer = self.trainer
        if isinstance(trainer, FullyAsyncRayPPOTrainer):  # it generates a group at a time
            groups = []
            for prompts in trainer.train_dataloader:
                output = self.run(trainer.generator.generate(self._input(prompts)))
                groups.append(GeneratedOutputGroup(output, prompts[0]["uid"], trainer.global_step))
            return trainer.convert_generation_group_mini_batch_to_training_input(groups)
        output = self.run(trainer.generate(self._input(next(iter(trainer.train_dataloader)))))
        uids = [id.instance_id for id in output["trajectory_ids"]]
        return trainer.convert_to_training_input(*trainer.postprocess_generator_output(output, uids))

    def step(self):
        trainer = self.trainer
        trainer.global_step, trainer.all_metrics = trainer.global_step + 1, {}
        batch = self._batch()
        batch["values"] = None
        batch = trainer.compute_advantages_and_returns(batch)
        sequences = []
        for place, uid in enumerate(batch.metadata["uids"][: batch.batch_size - batch.metadata["pad_size"]]):
            ids = batch["sequences"][place][batch["attention_mask"][place].bool()].tolist()
            columns = (batch[name] for name in ("loss_mask", "rollout_logprobs", "advantages"))
            rows = ([] if column is None else column[place].tolist() for column in columns)
            aligned = (([0] * len(ids) + row)[-len(ids) :] for row in rows)
            sequences.append(Sequence(uid, ids, *aligned, batch["rewards"][place].sum().item()))
        self.client._weight_version += 1
        return sequences, trainer.all_metrics

    def validate(self):
        return self.run(self.trainer.eval())


@pytest.fixture
def start(monkeypatch):
    dataset, trainings = main_base.PromptDataset, []
    monkeypatch.setattr(main_base, "PromptDataset", lambda **given: dataset(**given | {"num_workers": 0}))
    monkeypatch.setattr(experiment, "initialize_ray", lambda config: None)
    monkeypatch.setattr(
        experiment, "train", SimpleNamespace(remote=lambda config, _: cloudpickle.dumps(config))
    )

    def start(runner, folder, plans, *overrides, group=8):
        flag, module, *arguments = launch_arguments(folder)
        assert flag == "-m"
        no_ray = [
            "data.dataloader.num_workers=0",
            "trainer.placement.colocate_all=false",
            "trainer.enable_ray_gpu_monitor=false",
            "generator.inference_engine.enable_ray_prometheus_stats=false",
        ]
        arguments += [f"generator.n_samples_per_prompt={group}", *no_ray, *overrides]
        monkeypatch.setattr(sys, "argv", [module, *arguments])
        monkeypatch.setattr(
            "ray.get", lambda sent: trainings.append(Training(cloudpickle.loads(sent), plans, runner))
        )
        runpy.run_module(module, run_name="__main__")
        return trainings[-1]

    with asyncio.Runner() as runner:
        yield partial(start, runner)
        for training in trainings:
            runner.run(training.client.teardown())
            runner.run(training.server.cleanup())


class TestSkyRL(Contract):
    trainer, prefix, model_setting = "skyrl", "searchenv/mean/", "trainer.policy.model.path"

    @pytest.mark.parametrize(
        ("flags", "training", "engines"),
        [
            ("", (1, 2), 2),
            ("--gpus 3 --nodes 2", (2, 3), 6),
            ("--gpus 5 --async", (1, 2), 3),
            ("--gpus 4 --nodes 3 --async", (1, 4), 8),
        ],
    )
    def test_each_shape_passes_skyrls_validation(self, export, flags, training, engines):
        config = experiment.settings.load(str(export(flags=flags.split()) / "skyrl.yaml"), [])
        experiment.validate_cfg(config)
        placement = config.trainer.placement
        assert (placement.policy_num_nodes, placement.policy_num_gpus_per_node) == training
        assert config.generator.inference_engine.num_engines == engines
        assert placement.colocate_all != config.trainer.fully_async.enabled == ("--async" in flags)

    @pytest.mark.parametrize("flags", [[], ["--async"]])
    def test_a_run_keeps_two_models_and_links_to_the_last(self, start, export, flags, monkeypatch):
        needs_cuda = SimpleNamespace(pad_input=None, unpad_input=None)
        monkeypatch.setitem(sys.modules, "flash_attn.bert_padding", needs_cuda)
        from skyrl.backends.skyrl_train.distributed.fsdp_strategy import FSDPStrategy

        folder = export(flags=flags)
        trainer = start(folder, ["hit"]).trainer
        assert trainer.cfg.trainer.hf_save_interval > 0 and trainer.load_checkpoints()[0] == 0
        with tiny_models.sharded() as network:
            strategy = FSDPStrategy(trainer.cfg.trainer.policy.fsdp_config)
            trainer.dispatch.save_hf_model = lambda _, *where: strategy.save_hf_model(network, *where)
            for trainer.global_step in (20, 40, 47):
                tiny_models.mark(network, trainer.global_step)
                trainer.save_models()
        kept = sorted(path.name for path in folder.glob("exports/global_step_*"))
        assert kept == ["global_step_40", "global_step_47"]
        assert tiny_models.mark_in(folder / "weights") == 47

    def test_keys_and_modules_reach_a_running_cluster_and_no_file(
        self, demo_corpus, model, tmp_path, monkeypatch
    ):
        logs = [f"trainer.log_path={tmp_path / 'logs'}"]
        cluster.check_handover("skyrl", demo_corpus, model, tmp_path, monkeypatch, overrides=logs)

    def test_the_task_adopts_the_launchers_keys_and_path(self, export, monkeypatch, tmp_path):
        config, seen = experiment.settings.load(str(export() / "skyrl.yaml"), []), []
        with monkeypatch.context() as launcher:
            for name, value in {"SEARCHENV_FORWARD": "OWN_KEY", "OWN_KEY": "s3", "PYTHONPATH": "own"}.items():
                launcher.setenv(name, value)
            handed = cloudpickle.loads(cloudpickle.dumps(experiment.handover.gather()))
        monkeypatch.setenv("OWN_KEY", "the cluster's")
        monkeypatch.setattr(sys, "path", list(sys.path))
        run = SimpleNamespace(run=lambda: seen.extend([os.environ["OWN_KEY"], sys.path[-1]]))
        monkeypatch.setattr(experiment, "SearchExperiment", lambda config: run)
        experiment.train._function(config, handed)
        assert seen == ["s3", str(tmp_path / "own")]

    def test_sessions_are_released_and_new_weights_get_a_new_cache_salt(self, start, export):
        training = start(export(), ["hit", "miss", "down"], group=3)
        training.step(), training.step()
        assert training.finished == set(training.engine.plan) and len(training.finished) == 12
        assert len(training.salts) == 2

    def test_the_asynchronous_trainer_joins_groups_and_averages_their_figures(self, start, export):
        training = start(export(flags=["--async"], tools=PRUNING), ["prune", "miss", "down"], group=3)
        assert isinstance(training.trainer, FullyAsyncRayPPOTrainer)
        sequences, logged = training.step()
        assert trained_turns(sequences) == training.engine.sampled()
        assert by_group(sequences) == [[(0, -HALF), (1, HALF), (1, HALF)]] * 2
        assert logged["searchenv/mean/recall"] == 0.5

    def test_the_zero_variance_filter_masks_a_pruned_group_with_equal_rewards(self, start, export):
        override = "trainer.algorithm.zero_variance_filter=true"
        sequences, _ = start(export(tools=PRUNING), ["prune", "hit"], override, group=2).step()
        assert len(sequences) == 6 and trained_turns(sequences) == []

    def test_logprobs_may_be_turned_off(self, start, export):
        training = start(export(), ["hit", "miss"], "generator.sampling_params.logprobs=null", group=2)
        assert by_group(training.step()[0]) == [[(0, -HALF), (1, HALF)]] * 2

    def test_validation_logs_the_parts_and_leaves_failures_out(self, start, export):
        overrides = ["generator.eval_n_samples_per_prompt=3", "trainer.eval_batch_size=1"]
        logged = start(export(), ["hit", "down", "miss"], *overrides).validate()
        assert logged["eval/searchenv/avg_score"] == logged["eval/all/searchenv/mean/reward/recall"] == 0.5
        assert logged["eval/all/searchenv/mean/outcome/failed"] == pytest.approx(1 / 3)

    def test_a_validation_batch_that_fails_whole_counts_as_one_zero(self, start, export):
        logged = start(export(), ["down"]).validate()
        assert (logged["eval/all/avg_score"], logged["eval/all/searchenv/mean/outcome/failed"]) == (0, 1)

    def test_an_error_in_an_episode_stops_the_run(self, start, export):
        training = start(export(reward={"tests.adapters.contract:not_a_number": 1}), ["hit"], group=2)
        with pytest.raises(searchenv.ConfigError, match="not a finite number"):
            training.step()

    @pytest.mark.parametrize(
        "override",
        [
            "generator.step_wise_trajectories=False",
            "generator.inference_engine.engine_init_kwargs.max_model_len=4096",
            "generator.sampling_params.max_generate_length=512",
            "generator.apply_overlong_filtering=True",
            "trainer.algorithm.dynamic_sampling.type='filter'",
            "trainer.algorithm.use_kl_in_reward=True",
        ],
    )
    def test_a_setting_that_cannot_be_honoured_is_refused_by_name(self, start, export, override):
        with pytest.raises(SystemExit, match=override):
            start(export(tools=PRUNING), ["hit"], override)
