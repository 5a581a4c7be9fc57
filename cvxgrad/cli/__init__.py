"""The command line. Its modules import a model only when a command runs, so that it starts fast."""
