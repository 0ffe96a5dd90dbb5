"""What jaxkg keeps on a disk or in a bucket: run folders, checkpoints and locks."""
