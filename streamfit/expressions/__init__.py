"""The small language of models. Nothing in it is run as code."""
