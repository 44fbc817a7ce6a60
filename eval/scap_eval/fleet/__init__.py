"""Several sensors behind one broker: the rig, its demo and its benchmark."""
