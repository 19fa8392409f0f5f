"""What every job runs on: the stage contract, the local executor, the shuffle and SQL steps."""
