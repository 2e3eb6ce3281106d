"""A run whose scores were made elsewhere: by a table, a function or a trained RecBole model."""
