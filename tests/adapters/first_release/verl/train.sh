#!/bin/sh
exec python -m verl.trainer.main_ppo \
    --config-path=OUT \
    --config-name=verl \
    "$@"
