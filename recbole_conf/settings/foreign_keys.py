"""The keys that RecBole, its older releases and its extensions have, and that do nothing here."""

from functools import cache

from recbole_conf.settings.files import read_defaults, recbole_folder

# What to write instead, and the keys that it replaces.
_REPLACED = {
    "train_neg_sample_args": "neg_sampling training_neg_sample_num training_neg_sample_distribution",
    "eval_args": "eval_setting",
    "eval_args.split": "split_ratio leave_one_num",
    "eval_args.group_by": "group_by_user",
    "eval_args.mode": "eval_neg_sample_args valid_neg_sample_args test_neg_sample_args",
    "user_inter_num_interval": "min_user_inter_num max_user_inter_num",
    "item_inter_num_interval": "min_item_inter_num max_item_inter_num",
    "val_interval": "lowest_val highest_val equal_val not_equal_val",
    "alias_of_user_id or alias_of_item_id": "fields_in_same_space",
    "unused_col": "drop_filter_field drop_preload_weight",
    "checkpoint_dir or output_dir": "log_root",
    "train_batch_size": "train_data_step",
    "eval_batch_size": "val_data_step test_data_step",
    "use_gpu and gpu_id": "device",
    "epochs": "train_epochs",
    "--config_files": "config_file config_files",
}
SUCCESSORS = {key: successor for successor, keys in _REPLACED.items() for key in keys.split()}

_WITHOUT_SUCCESSOR = {
    "RecBole's multi-process setting": "nproc world_size ip port offset group_offset local_rank",
    "RecBole's setting": (
        "MODEL_TYPE MODEL_INPUT_TYPE eval_type single_spec verbose real_time_process fill_nan "
        "draw_loss_pic SOURCE_ID_FIELD TARGET_ID_FIELD"
    ),
    "RecBole-GNN's setting": (
        "NET_SOURCE_ID_FIELD NET_TARGET_ID_FIELD filter_net_by_inter undirected_net enable_sparse gnn_transform"
    ),
    "RecBole-CDR's setting": "source_domain target_domain user_link_file_path item_link_file_path",
    "RecBole-Debias's setting": "pscore_method PROPENSITY_FIELD",
    "RecBole-FairRec's setting": "sst_attr_list popularity_ratio fair_objective fair_weight filter_mode",
}
_OWNERS = {key: owner for owner, keys in _WITHOUT_SUCCESSOR.items() for key in keys.split()}


def notice_of(key: str) -> str | None:
    """Why a general key of RecBole's family does nothing here; None for any other key."""
    if key in SUCCESSORS:
        return f"The setting {key} has no effect here. Use {SUCCESSORS[key]} instead."
    if key in _OWNERS:
        return f"{_OWNERS[key]} {key} has no effect here."
    return None


@cache
def stock_model_keys() -> frozenset[str]:
    """The keys of all RecBole's models, also the sequential and context-aware ones."""
    paths = (recbole_folder() / "properties/model").glob("*.yaml")
    return frozenset(key for path in paths for key in read_defaults(path.parent, path.stem))
