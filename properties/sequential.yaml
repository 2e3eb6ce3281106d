# Defaults for every sequential model, as in RecBole. A model's own file overrides them.
MAX_ITEM_LIST_LENGTH: 50
LIST_SUFFIX: _list
ITEM_LIST_LENGTH_FIELD: item_length
POSITION_FIELD: position_id
eval_args: {split: {LS: valid_and_test}, order: TO}
first_event_trains: True
repeatable: True
