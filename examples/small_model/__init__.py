"""A pretrained model, from an export to a better searcher, on a CPU."""
