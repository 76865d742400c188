hydra:
  searchpath:
  - pkg://verl.trainer.config
defaults:
- ppo_trainer
- _self_
searchenv:
  run: null
  max_failures: 64
  config: OUT/searchenv.yaml
  seed: 0
algorithm:
  adv_estimator: grpo
actor_rollout_ref:
  actor:
    optim:
      lr: 1.0e-06
    use_dynamic_bsz: true
    ppo_mini_batch_size: 2
    ppo_max_token_len_per_gpu: 16384
  rollout:
    name: vllm
    n: 8
    tensor_model_parallel_size: 1
    gpu_memory_utilization: 0.6
    calculate_log_probs: true
    val_kwargs:
      do_sample: true
      temperature: 1.0
    agent:
      default_agent_loop: searchenv
      agent_loop_config_path: OUT/agent_loop.yaml
    max_model_len: 16384
  model:
    path: MODEL
trainer:
  project_name: searchenv
  experiment_name: grpo
  logger:
  - console
  n_gpus_per_node: 2
  total_epochs: 10
  save_freq: 20
  test_freq: 20
  v1:
    sampler:
      sync_refill_failed_groups: true
      custom_sampler:
        path: pkg://searchenv_verl.sampler
        name: sampler
  default_local_dir: OUT/checkpoints
data:
  train_files: OUT/train.parquet
  val_files: OUT/validation.parquet
  seed: 0
  train_batch_size: 2
  max_prompt_length: 471
  max_response_length: 16384
