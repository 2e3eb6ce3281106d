additional_feat_suffix: [ent]
load_col: {ent: [ent_id, ent_emb]}
