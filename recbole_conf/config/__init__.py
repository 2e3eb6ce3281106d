"""Settings: their rules, their sources and their precedence."""
