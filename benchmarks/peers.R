# Time one R package on one response matrix. Prints "seconds loglik" for each model.
# Usage: Rscript peers.R responses.csv mirt|tam model[,model...] repeats
arguments <- commandArgs(trailingOnly = TRUE)
package <- arguments[2]
responses <- as.matrix(read.csv(arguments[1]))
repeats <- as.integer(arguments[4])

fit_mirt <- function(responses, family, factors) {
  types <- c(rasch = "Rasch", "2pl" = "2PL", "3pl" = "3PL", pcm = "Rasch", gpcm = "gpcm", grm = "graded")
  fit <- mirt::mirt(responses, factors, types[[family]], verbose = FALSE)
  mirt::extract.mirt(fit, "logLik")
}

fit_tam <- function(responses, family, factors) {
  fit <- if (factors > 1) {
    if (family != "2pl") return(NA)
    TAM::tam.fa(responses, irtmodel = "efa", nfactors = factors, verbose = FALSE)
  } else {
    switch(family,
      rasch = , pcm = TAM::tam.mml(responses, verbose = FALSE),
      "2pl" = TAM::tam.mml.2pl(responses, verbose = FALSE),
      gpcm = TAM::tam.mml.2pl(responses, irtmodel = "GPCM", verbose = FALSE),
      "3pl" = TAM::tam.mml.3pl(responses, est.guess = seq_len(ncol(responses)),
                               guess = rep(0.2, ncol(responses)), verbose = FALSE),
      return(NA))
  }
  -fit$deviance / 2
}

fit <- if (package == "mirt") fit_mirt else fit_tam
invisible(suppressWarnings(fit(mirt::expand.table(mirt::LSAT7), "2pl", 1)))  # load and warm up
for (model in strsplit(arguments[3], ",")[[1]]) {
  factors <- if (grepl("f-", model)) as.integer(substr(model, 1, 1)) else 1
  best <- Inf
  for (run in seq_len(repeats)) {
    seconds <- system.time(
      loglik <- tryCatch(suppressMessages(suppressWarnings(fit(responses, sub(".f-", "", model), factors))),
                         error = function(error) NA)
    )[["elapsed"]]
    best <- min(best, seconds)
    if (seconds > 2) break
  }
  cat(sprintf("result %.4f %.4f\n", best, loglik))
}
