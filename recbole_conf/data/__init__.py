"""Events, ids and titles; RecBole's `Dataset`; and, in `files/`, reading and writing users' files."""
