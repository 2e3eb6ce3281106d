# The model reads these, and RecBole's file leaves them out. So by default it has no contrastive loss.
contrast: ~
tau: 1.0
sim: dot
