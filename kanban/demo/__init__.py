"""A sample repository and a scripted agent, to show the pipeline without a model."""
