"""Runs the physics models of Combine against a stand-in for its interface, whose names it keeps."""
