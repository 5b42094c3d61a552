"""Our own policy: jobs wait in one pool, and the GPUs of a node finish together."""
