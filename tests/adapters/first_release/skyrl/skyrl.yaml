searchenv:
  run: null
  max_failures: 64
  config: OUT/searchenv.yaml
  seed: 0
generator:
  step_wise_trajectories: true
  n_samples_per_prompt: 8
  sampling_params:
    temperature: 1.0
    logprobs: 1
    max_generate_length: 4096
  eval_sampling_params:
    temperature: 1.0
    max_generate_length: 4096
  inference_engine:
    num_engines: 2
    gpu_memory_utilization: 0.6
    engine_init_kwargs:
      max_model_len: 16384
trainer:
  project_name: searchenv
  run_name: grpo
  logger: console
  epochs: 10
  ckpt_interval: 20
  eval_interval: 20
  algorithm:
    advantage_estimator: grpo
    use_kl_loss: false
    max_seq_len: 16384
  policy:
    optimizer_config:
      lr: 1.0e-06
    model:
      path: MODEL
  placement:
    policy_num_gpus_per_node: 2
    ref_num_gpus_per_node: 2
  seed: 0
  train_batch_size: 2
  policy_mini_batch_size: 2
  max_prompt_length: 16384
  ckpt_path: OUT/checkpoints
  export_path: OUT/exports
data:
  train_data:
  - OUT/train.parquet
  val_data:
  - OUT/validation.parquet
