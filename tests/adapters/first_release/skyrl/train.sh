#!/bin/sh
exec python -m searchenv_skyrl \
    OUT/skyrl.yaml \
    "$@"
