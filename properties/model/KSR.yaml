additional_feat_suffix: [ent, rel]
load_col: {ent: [ent_id, ent_emb], rel: [rel_id, rel_emb]}
