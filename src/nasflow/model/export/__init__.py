"""Exporting a trained model as files that work without nasflow."""
