# GRPO for a model of up to about 2B parameters on one 80 GB GPU, with vLLM beside the trainer.
# `searchenv export` adds the paths, lengths and batch.
learning_rate: 1.0e-6
lr_scheduler_type: constant
num_train_epochs: 10
num_generations: 8
num_generations_eval: 1
per_device_train_batch_size: 1

# The group's mean is the baseline, advantages are not rescaled, and every token weighs the same.
loss_type: dapo
scale_rewards: none
beta: 0.0
epsilon: 0.2
num_iterations: 1
temperature: 1.0

use_vllm: true
vllm_mode: colocate
vllm_gpu_memory_utilization: 0.35
# The default masks a whole sequence by the product of its ratios, which falls hardest on long episodes.
vllm_importance_sampling_mode: token_truncate

eval_strategy: steps
eval_steps: 20
resume_from_checkpoint: latest
save_steps: 20
save_total_limit: 2
logging_steps: 1
report_to: none
