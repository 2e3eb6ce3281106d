"""The types that every layer shares. They need numpy and pandas alone."""
