"""Running a network with `caffe time`, and reading what it prints."""
