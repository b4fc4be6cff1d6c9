"""The default reward model: a list of stages, each of which a user can leave out."""
