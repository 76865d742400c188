"""The supervised warm-up that `searchenv export --trainer sft` launches."""
