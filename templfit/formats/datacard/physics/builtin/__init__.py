"""The base classes and the models that come with Combine."""
