"""What runs on a host: its agent, and the workers that run trials and install stacks."""
