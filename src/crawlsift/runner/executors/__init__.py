"""One file for each way to run tasks in other processes. None of them knows a stage."""
