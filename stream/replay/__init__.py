"""History through the same scorer and judge as a worker, in one process."""
