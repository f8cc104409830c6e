"""A package, so that no installed folder named tests can take its place."""
