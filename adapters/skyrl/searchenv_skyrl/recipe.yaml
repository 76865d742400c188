# GRPO for a model of about 2B parameters. `searchenv export` adds the paths, lengths, batch and GPUs.
searchenv:
  run: null
  max_failures: 64

generator:
  step_wise_trajectories: true
  n_samples_per_prompt: 8
  sampling_params: {temperature: 1.0, top_p: 1.0, top_k: -1, logprobs: 1}
  # Reasoning models loop under greedy decoding, so validation samples as training does.
  eval_sampling_params: {temperature: 1.0}
  inference_engine:
    tensor_parallel_size: 1
    gpu_memory_utilization: 0.6

trainer:
  project_name: searchenv
  run_name: grpo
  logger: console
  epochs: 10
  ckpt_interval: 20
  hf_save_interval: 20
  max_ckpts_to_keep: 2
  resume_mode: latest
  eval_interval: 20
  update_epochs_per_batch: 1
  algorithm:
    # An advantage is the reward less its group's mean.
    advantage_estimator: grpo
    grpo_norm_by_std: false
    advantage_batch_normalize: false
    policy_loss_type: regular
    loss_reduction: token_mean
    eps_clip_low: 0.2
    eps_clip_high: 0.2
    use_kl_loss: false
    use_kl_in_reward: false
    use_entropy_loss: false
  policy:
    optimizer_config: {lr: 1.0e-6}
