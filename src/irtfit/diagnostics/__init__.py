"""Which items misfit: the statistics, their bootstrap, whole-model fit and what to do."""
