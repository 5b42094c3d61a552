"""What owners may change about a request and its results afterwards."""
