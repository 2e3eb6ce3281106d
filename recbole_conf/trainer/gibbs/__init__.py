"""Fitting CBPMF and CBPMFPlus by Gibbs sampling."""
