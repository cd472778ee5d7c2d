"""When traffic has stopped being normal, and when it is normal again."""
