"""Starting waiting runs on devices, and taking in the trials that end. All of it holds one lock."""
