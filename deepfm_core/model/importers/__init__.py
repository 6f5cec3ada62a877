"""Converts DeepFMs of other libraries into this project's network. None of those libraries is imported."""
