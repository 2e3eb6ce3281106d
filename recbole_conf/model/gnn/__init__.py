"""Graph attention, the knowledge-aware backbones, and Conf-GNNRec around them."""
