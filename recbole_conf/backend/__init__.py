"""RecBole's `Config` and `Dataset`, and the work-arounds that they need. `docs/recbole.md` lists those."""
