"""Figures and pages. They draw what is already computed."""
