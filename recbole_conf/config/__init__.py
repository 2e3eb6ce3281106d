"""Typed settings, property files and flags; RecBole's `Config`; and the error for a mistake of the user's."""

__version__ = "0.3.0"
