"""One file for each verb. These are the functions that `lapformer` exports."""
