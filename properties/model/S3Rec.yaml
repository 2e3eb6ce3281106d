train_stage: finetune  # after pretrain_epochs of pretraining, in the same run
