# GRPO for a model of about 2B parameters. `searchenv export` adds the paths, lengths, batch and GPUs.
hydra:
  searchpath: [pkg://verl.trainer.config]
defaults: [ppo_trainer, _self_]

searchenv:
  run: null
  max_failures: 64

algorithm:
  # An advantage is the reward less its group's mean.
  adv_estimator: grpo
  norm_adv_by_std_in_grpo: false
  use_kl_in_reward: false

actor_rollout_ref:
  actor:
    optim: {lr: 1.0e-6}
    policy_loss: {loss_mode: vanilla}
    loss_agg_mode: token-mean
    clip_ratio_low: 0.2
    clip_ratio_high: 0.2
    ppo_epochs: 1
    use_kl_loss: false
    entropy_coeff: 0
    use_dynamic_bsz: true
    checkpoint:
      save_contents: [model, optimizer, extra, hf_model]
      load_contents: [model, optimizer, extra]
  rollout:
    name: vllm
    n: 8
    temperature: 1.0
    top_p: 1.0
    top_k: -1
    tensor_model_parallel_size: 1
    gpu_memory_utilization: 0.6
    calculate_log_probs: true
    # Reasoning models loop under greedy decoding, so validation samples as training does.
    val_kwargs: {do_sample: true, temperature: 1.0}
    agent:
      default_agent_loop: searchenv

trainer:
  project_name: searchenv
  experiment_name: grpo
  logger: [console]
  total_epochs: 10
  save_freq: 20
  test_freq: 20
  resume_mode: auto
  max_actor_ckpt_to_keep: 2
  checkpoint_callback_class: searchenv_verl.checkpoints.Checkpoints
  v1:
    trainer_mode: sync
    sampler:
      sync_refill_failed_groups: true
      custom_sampler: {path: "pkg://searchenv_verl.sampler", name: sampler}
