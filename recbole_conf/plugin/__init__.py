"""What `recbole_conf.register()` adds to RecBole. Importing it changes nothing."""
