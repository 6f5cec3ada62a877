"""The network, its training and its file."""
