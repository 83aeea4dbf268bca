"""Whether one version of a program is slower than another, with each run as one sample."""
