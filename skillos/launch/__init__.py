"""Whole experiments: the check before a launch, the launch with its servers, and sweeps."""
