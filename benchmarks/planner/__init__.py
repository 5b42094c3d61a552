"""Planning a cluster's jobs for least energy. Minutes, watts and watt-minutes throughout."""
