"""Training a language model: the workload `transformer_lm`."""
