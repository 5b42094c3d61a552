"""Results on their way out: JSON, CSV, xlsx and email."""
