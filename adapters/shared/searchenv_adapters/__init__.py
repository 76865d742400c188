"""What the adapters share that is no part of an episode. It imports no trainer."""
