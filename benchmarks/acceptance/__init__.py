"""The rules of acceptance: what to run on a host's cards, and what the results say of each."""
