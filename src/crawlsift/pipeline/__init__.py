"""One file a stage, and one folder for each kind of job."""
