"""The entry point: verl's own, but for the handover between Ray's start and the first worker's."""

from typing import Any

import hydra
from verl.trainer import main_ppo
from verl.trainer.ppo.utils import need_critic, need_reference_policy
from verl.utils.config import validate_config
from verl.utils.device import auto_set_device

from searchenv_verl import handover


class _Runner:
    """Stands for verl's task runner, which `run_ppo` starts as soon as Ray is up."""

    def __init__(self) -> None:
        self._actor: Any = main_ppo.TaskRunnerV1

    def options(self, **options: Any) -> "_Runner":
        self._actor = self._actor.options(**options)
        return self

    def remote(self) -> Any:
        self._offer = handover.offer()
        return self._actor.remote()


@hydra.main(config_path=None, version_base=None)
def main(config: Any) -> None:
    if not config.trainer.use_v1:
        raise SystemExit("error: verl setting trainer.use_v1=False: that trainer cannot leave a failure out")
    auto_set_device(config)
    validate_config(
        config, use_reference_policy=need_reference_policy(config), use_critic=need_critic(config)
    )
    main_ppo.run_ppo(config, task_runner_class=_Runner())


if __name__ == "__main__":
    main()
