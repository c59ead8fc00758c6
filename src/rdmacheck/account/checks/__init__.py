"""The rules that a job is held to. Each module is a pure function of the measured job."""
