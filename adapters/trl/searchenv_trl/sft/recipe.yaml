# A short warm-up for a model of about 2B parameters. `searchenv export` adds the paths, length and batch.
learning_rate: 2.0e-5
lr_scheduler_type: linear
warmup_steps: 0.05
num_train_epochs: 2
per_device_train_batch_size: 1
packing: false

resume_from_checkpoint: latest
save_steps: 100
save_total_limit: 2
logging_steps: 1
report_to: none
