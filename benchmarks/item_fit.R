# Time R mirt's bootstrapped X2* on a 2PL fit. Usage: Rscript item_fit.R responses.csv replicates
arguments <- commandArgs(trailingOnly = TRUE)
fit <- mirt::mirt(read.csv(arguments[1]), 1, "2PL", verbose = FALSE)
seconds <- system.time(mirt::itemfit(fit, "X2*", boot = as.integer(arguments[2])))[["elapsed"]]
cat(sprintf("\nresult %.3f\n", seconds))
