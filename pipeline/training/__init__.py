"""Training one member: its job, the loop, the step, the optimizers and the sampling."""
